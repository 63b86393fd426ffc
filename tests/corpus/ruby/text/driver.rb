require "text/double_metaphone"
require "text/levenshtein"
require "text/white_similarity"
require "harness"

#: (Integer) -> Array[untyped]
def phonetics(size)
  words(0, 200 * size).split.map { |word| Text::Metaphone.double_metaphone(word) }
end

#: (Integer) -> Integer
def distance(size)
  old, new = words(0, 20 * size), words(5000, 20 * size)
  Text::Levenshtein.distance(old, new) + Text::Levenshtein.distance(old, new, 18 * size)
end

#: (Integer) -> Float
def similarity(size)
  Text::WhiteSimilarity.similarity(words(0, 100 * size), words(5000, 100 * size))
end

run
