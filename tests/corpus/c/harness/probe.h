/* The function that tools/probes.py calls. */
int corpus_probe(int number);
