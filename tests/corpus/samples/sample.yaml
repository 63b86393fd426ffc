# One service of a deployment.
- name: "billing \"api\"\tv2 \u00e9"
  replicas: 3   # At least two.
  ratio: -0.25
  owner: 'the ''core''
    team'
  tags: [web, "edge, west", {tier: 1, 'zone': b}, [a, b]]
  limits: {cpu: 500m, memory: 1Gi}
  script: |
    set -e

      make all
    make check
  summary: >-
    Sends invoices at the end of each month, and reminds those who have not paid them after a fortnight,

    and then again.
  note: a plain text
    that goes on

  ports:
    - 80
    - port: 443
      secure: true
    -
      - !!str 8080
      - ~
