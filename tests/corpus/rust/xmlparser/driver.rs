mod harness;

use harness::{run, sample};
use xmlparser::Tokenizer;

fn count(text: &str) -> usize {
    let mut tokens = 0;
    for token in Tokenizer::from(text) {
        token.unwrap();
        tokens += 1;
    }
    tokens
}

fn tokenize(size: usize) -> usize {
    count(&format!("<?xml version='1.0' encoding='UTF-8' ?>\n<all>{}</all>\n", sample("xml", size)))
}

fn declarations(size: usize) -> usize {
    let declarations = " <!ENTITY a 'b'> <!ELEMENT all ANY> <!-- A note. -->\n".repeat(size);
    count(&format!("<!DOCTYPE all SYSTEM 'all.dtd' [{declarations}]> <all/> "))
}

fn main() {
    run(&[("tokenize", tokenize), ("declarations", declarations)]);
}
