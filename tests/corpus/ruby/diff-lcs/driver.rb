require "diff/lcs"
require "harness"

#: (Integer) -> Array[untyped]
def compare(size)
  Diff::LCS.diff("a #{words(0, 40 * size)} z".chars, "a #{words(5000, 50 * size)}!! z".chars)
end

#: (Integer) -> Array[untyped]
def balanced(size)
  old, new = words(0, 200 * size).split, words(100, 250 * size).split
  Diff::LCS.sdiff(old, new) + Diff::LCS.sdiff(new, old)
end

#: (Integer) -> Array[String]
def patch(size)
  old, new = words(0, 300 * size).split, words(3000, 200 * size).split
  changes = Diff::LCS.diff(old, new)
  Diff::LCS.unpatch!(Diff::LCS.patch!(old, changes), changes) + Diff::LCS.patch!(new, Diff::LCS.sdiff(new, old))
end

run
