from diff_match_patch import diff_match_patch
from harness import run, words

differ = diff_match_patch()
differ.Diff_Timeout = 0


def compare(size: int) -> str:
    changes = differ.diff_main(words(0, 30 * size), words(5000, 30 * size), False)
    differ.diff_cleanupSemantic(changes)
    differ.diff_cleanupEfficiency(changes)
    return differ.diff_toDelta(changes)


def patch(size: int) -> str:
    old = words(0, 200 * size)
    new = old.replace("ou", "oo", 3 * size).replace("\n", " and so on, and so forth, to the very end\n", size)
    patches = differ.patch_fromText(differ.patch_toText(differ.patch_make(old, new)))
    return differ.patch_apply(patches, "A heading\n" + old.replace("e ", "a "))[0]


run(compare, patch)
