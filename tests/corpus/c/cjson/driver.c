#include "cJSON.h"
#include "harness.h"

static cJSON *parse(size_t size) {
    char *text = sample("sample.json", size, "[", ",", "{}]");
    cJSON *rows = cJSON_Parse(text);
    assert(rows);
    free(text);
    return rows;
}

static size_t reprint(size_t size) {
    cJSON *rows = parse(size), *copy = cJSON_Duplicate(rows, 1);
    char *text = cJSON_Print(copy);
    size_t result = cJSON_Compare(rows, copy, 0);
    free(text);
    cJSON_Delete(rows);
    cJSON_Delete(copy);
    return result;
}

static size_t lookup(size_t size) {
    cJSON *rows = parse(size);
    size_t found = 0;
    for (int row = 0; row < cJSON_GetArraySize(rows); row++)
        found += cJSON_HasObjectItem(cJSON_GetArrayItem(rows, row), "OWNER");
    cJSON_Delete(rows);
    return found;
}

static size_t minify(size_t size) {
    char *text = sample("sample.json", size, "[", ", /* A row. */ // And more.\n", "{}]");
    cJSON_Minify(text);
    size_t length = strlen(text);
    free(text);
    return length;
}

int main(int count, char **arguments) {
    const struct job jobs[] = {{"reprint", reprint}, {"lookup", lookup}, {"minify", minify}};
    return count != 4 || run(arguments, jobs);
}
