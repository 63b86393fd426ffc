require "crass"
require "harness"

#: (Integer) -> String
def parse(size)
  Crass::Parser.stringify(Crass.parse(sample("css", size), preserve_comments: true))
end

#: (Integer) -> Array[untyped]
def tokenize(size)
  Crass::Tokenizer.tokenize("#{sample('css', size)} a { content: 'unclosed")
end

run
