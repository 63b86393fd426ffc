#include "harness.h"
#include "tinyxml.h"

static void read(TiXmlDocument &document, size_t size) {
    char *text = sample("sample.xml", size, "<?xml version='1.0' encoding='UTF-8'?><all>", "", "</all>");
    document.Parse(text);
    assert(!document.Error());
    free(text);
}

static size_t reprint(size_t size) {
    TiXmlDocument document;
    read(document, size);
    TiXmlPrinter printer;
    TiXmlDocument(document).Accept(&printer);
    return printer.Size();
}

static size_t lookup(size_t size) {
    TiXmlDocument document;
    read(document, size);
    size_t found = 0;
    for (size_t row = 0; row < size; row++) {
        TiXmlElement *owner = TiXmlHandle(document.RootElement()).Child("service", row).FirstChild("owner").ToElement();
        found += owner->Attribute("last") != nullptr;
    }
    return found;
}

int main(int count, char **arguments) {
    const job jobs[] = {{"reprint", reprint}, {"lookup", lookup}};
    return count != 4 || run(arguments, jobs);
}
