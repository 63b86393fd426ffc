/* Runs a driver's job, in C or C++: `driver JOB SIZE ROUNDS`. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job {
    const char *name;
    size_t (*run)(size_t size);
};

/* The file's text with `separator` after each copy, between `head` and `tail`. The caller frees it. */
static inline char *sample(const char *file, size_t copies, const char *head, const char *separator, const char *tail) {
    char one[4096];
    FILE *stream = fopen(file, "r");
    assert(stream);
    size_t length = fread(one, 1, sizeof one, stream);
    fclose(stream);
    char *text = (char *)malloc(strlen(head) + copies * (length + strlen(separator)) + strlen(tail) + 1);
    assert(text);
    char *end = stpcpy(text, head);
    for (size_t copy = 0; copy < copies; copy++)
        end = stpcpy((char *)memcpy(end, one, length) + length, separator);
    strcpy(end, tail);
    return text;
}

static inline int run(char **arguments, const struct job *job) {
    while (strcmp(job->name, arguments[1]) != 0)
        job++;
    puts("ready");
    fflush(stdout);
    size_t total = 0;
    for (long rounds = atol(arguments[3]); rounds > 0; rounds--)
        total += job->run(atol(arguments[2]));
    printf("%zu\n", total);
    return 0;
}
