<!-- One service of a deployment. -->
<service name="billing &amp; api" replicas='3'  xml:lang = "en" >
  <?deploy slowly now?>
  <owner first="Ada" last="Byron &#233; &#x41;"/>
  <summary>  Sends &lt;invoices&gt;   at the end of each month &#x263A; café  </summary>
  <script><![CDATA[ make all && make check ] > log ]]></script>
  <ports><port>80</port><port secure="yes">443</port ></ports>
</service>
