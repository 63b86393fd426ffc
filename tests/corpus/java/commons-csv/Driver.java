import java.util.Map;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVParser;

final class Driver {
    static CSVParser parser(int size) throws Exception {
        var format = CSVFormat.DEFAULT.builder().setCommentMarker('#').setIgnoreSurroundingSpaces(true).build();
        return CSVParser.parse("# A note.\r\n\n1,  Ada  ,\"a \"\"b\"\",\n c\"  ,\n".repeat(size) + "2,end", format);
    }

    static Object read(int size) throws Exception {
        return parser(size).getRecords();
    }

    static Object rewrite(int size) throws Exception {
        var text = new StringBuilder();
        for (var row : parser(size)) {
            CSVFormat.RFC4180.printRecord(text, row.get(0), row.toString());
        }
        return text;
    }

    static Object escape(int size) throws Exception {
        return CSVFormat.MYSQL.format(Harness.sample("json", size));
    }

    public static void main(String[] arguments) throws Exception {
        Harness.run(arguments, Map.of("read", Driver::read, "rewrite", Driver::rewrite, "escape", Driver::escape));
    }
}
