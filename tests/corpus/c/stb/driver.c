#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STB_SPRINTF_IMPLEMENTATION
#define STB_SPRINTF_STATIC
#include "harness.h"
#include "stb_image_write.h"
#include "stb_sprintf.h"

static size_t compress(size_t size) {
    char *text = sample("sample.md", size, "", "", "");
    int length;
    free(stbi_zlib_compress((unsigned char *)text, strlen(text), &length, 30));
    free(text);
    return length;
}

static size_t print(size_t size) {
    size_t length = 0;
    for (size_t row = 0; row < size; row++) {
        char line[512];
        length += stbsp_snprintf(line, sizeof line, "Row %-12s %020lld %#x %'d %30.12f %g %e %.3s", "billing",
                                 1234567890123ll + row, 255, 1234567, 1234.5 * row, 0.00012, 1e100, "abcdef");
    }
    return length;
}

int main(int count, char **arguments) {
    const struct job jobs[] = {{"compress", compress}, {"print", print}};
    return count != 4 || run(arguments, jobs);
}
