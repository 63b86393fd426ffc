#include "harness.h"
#include "rapidxml/rapidxml.hpp"

using namespace rapidxml;

static char *read(xml_document<> &document, size_t size) {
    const char *head = "<?xml version='1.0'?><!DOCTYPE all [ <!ENTITY a '[b]'> ]><all>";
    char *text = sample("sample.xml", size, head, "", "</all>");
    document.parse<parse_full | parse_normalize_whitespace | parse_trim_whitespace>(text);
    return text;
}

static size_t parse(size_t size) {
    xml_document<> document;
    char *text = read(document, size);
    size_t found = 0;
    for (auto *node = document.first_node("all")->first_node("service"); node; node = node->next_sibling("service"))
        found += node->first_attribute("XML:LANG", 0, false) && node->last_node("owner") && node->document();
    free(text);
    return found;
}

static size_t lookup(size_t size) {
    xml_document<> document;
    char *text = read(document, size);
    size_t unique = 0;
    for (auto *node = document.last_node()->first_node(); node; node = node->next_sibling())
        unique += !node->previous_sibling("alias") && !node->last_attribute("alias");
    free(text);
    return unique;
}

int main(int count, char **arguments) {
    const job jobs[] = {{"parse", parse}, {"lookup", lookup}};
    return count != 4 || run(arguments, jobs);
}
