#include <vector>

#include "harness.h"
#include "utf8cpp/utf8/checked.h"

static std::vector<char> read(size_t size, const char *separator) {
    char *text = sample("sample.xml", size, "", separator, "");
    std::vector<char> bytes(text, text + strlen(text));
    free(text);
    return bytes;
}

static size_t convert(size_t size) {
    std::vector<char> text = read(size, "日本語 😀"), again;
    std::vector<char16_t> narrow;
    std::vector<char32_t> wide;
    utf8::utf8to16(text.begin(), text.end(), std::back_inserter(narrow));
    utf8::utf16to8(narrow.begin(), narrow.end(), std::back_inserter(again));
    utf8::utf8to32(text.begin(), text.end(), std::back_inserter(wide));
    utf8::utf32to8(wide.begin(), wide.end(), std::back_inserter(again));
    return again.size();
}

static size_t repair(size_t size) {
    std::vector<char> text = read(size, "\xff \xc0\x80\x80 \xe6\x97 "), repaired;
    utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(repaired));
    return utf8::is_valid(repaired.begin(), repaired.end()) + utf8::is_valid(text.begin(), text.end());
}

static size_t seek(size_t size) {
    std::vector<char> text = read(size, "日本語 😀");
    size_t sum = 0;
    for (size_t row = 1; row <= size; row++) {
        auto place = text.begin();
        utf8::advance(place, 300 * long(row), text.end());
        sum += utf8::distance(place, text.end());
        place = text.end();
        sum += utf8::prior(place, text.begin());
    }
    return sum;
}

int main(int count, char **arguments) {
    const job jobs[] = {{"convert", convert}, {"repair", repair}, {"seek", seek}};
    return count != 4 || run(arguments, jobs);
}
