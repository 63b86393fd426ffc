#include "harness.h"
#include "yaml.h"

static char *begin(yaml_parser_t *parser, size_t size) {
    char *text = sample("sample.yaml", size, "%YAML 1.1\n--- &all\n", "", "# The end.");
    yaml_parser_initialize(parser);
    yaml_parser_set_input_string(parser, (unsigned char *)text, strlen(text));
    return text;
}

static size_t load(size_t size) {
    yaml_parser_t parser;
    yaml_document_t document;
    char *text = begin(&parser, size);
    if (!yaml_parser_load(&parser, &document))
        exit(1);
    size_t nodes = document.nodes.top - document.nodes.start;
    yaml_document_delete(&document);
    yaml_parser_delete(&parser);
    free(text);
    return nodes;
}

static size_t reformat(size_t size) {
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    yaml_event_t event;
    char *text = begin(&parser, size);
    FILE *output = fopen("/dev/null", "w");
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_file(&emitter, output);
    size_t events = 0;
    for (int is_last = 0; !is_last; events++) {
        if (!yaml_parser_parse(&parser, &event))
            exit(1);
        is_last = event.type == YAML_STREAM_END_EVENT;
        if (!yaml_emitter_emit(&emitter, &event))
            exit(1);
    }
    yaml_emitter_delete(&emitter);
    yaml_parser_delete(&parser);
    fclose(output);
    free(text);
    return events;
}

int main(int count, char **arguments) {
    const struct job jobs[] = {{"load", load}, {"reformat", reformat}};
    return count != 4 || run(arguments, jobs);
}
