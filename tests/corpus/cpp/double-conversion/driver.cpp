#include "double-conversion/double-conversion.h"
#include "harness.h"

using namespace double_conversion;

static const double NUMBERS[] = {0.1, 1e23, 5e-324, 123456.789, 1.7976931348623157e308, 4.1855804968213567e298, 1e-7};
static const char *const TEXTS[] = {
    "  000123.4500e+02 ", "0.000001", "0x1fAb", "9007199254740993.0000000000000000000000001", "2.2250738585072011e-308",
};

static size_t print(size_t size) {
    const auto &converter = DoubleToStringConverter::EcmaScriptConverter();
    size_t length = 0;
    for (size_t row = 0; row < 7 * size; row++) {
        char text[512];
        StringBuilder builder(text, sizeof text);
        converter.ToShortest(NUMBERS[row % 7], &builder);
        converter.ToFixed(NUMBERS[row % 7], 12, &builder);
        converter.ToPrecision(NUMBERS[row % 7], 40, &builder);
        length += builder.position();
    }
    return length;
}

static size_t parse(size_t size) {
    using Converter = StringToDoubleConverter;
    const int flags = Converter::ALLOW_HEX | Converter::ALLOW_LEADING_SPACES | Converter::ALLOW_TRAILING_SPACES;
    const Converter converter(flags, 0, 0, "inf", "nan");
    size_t large = 0;
    for (size_t row = 0; row < 5 * size; row++) {
        int used;
        large += converter.StringToDouble(TEXTS[row % 5], strlen(TEXTS[row % 5]), &used) > 1;
    }
    return large;
}

int main(int count, char **arguments) {
    const job jobs[] = {{"print", print}, {"parse", parse}};
    return count != 4 || run(arguments, jobs);
}
