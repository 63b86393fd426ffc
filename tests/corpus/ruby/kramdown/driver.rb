require "kramdown"
require "harness"

#: (Integer) -> String
def render(size)
  Kramdown::Document.new(sample("md", size), syntax_highlighter: nil).to_html
end

#: (Integer) -> Kramdown::Document
def parse(size)
  Kramdown::Document.new(sample("html", size), input: "html")
end

run
