use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::Action;

const WHOLE: &str = r#"
never = ["postgres*"]
retention = "14d"
metrics = "127.0.0.1:9477"

[hooks]
after = ["/bin/true", "two words"]

[[watch]]
exe = "/opt/shop/api"
functions = ["handle_*"]
action = "terminate"
first_signal = "SIGABRT"

[[watch]]
host = true
"#;

#[test]
fn an_empty_file_gives_the_defaults() {
    assert_eq!(parse("").unwrap(), Config::default());
}

#[test]
fn a_watch_is_named_after_its_target_and_only_reports_unless_told() {
    let config = parse(WHOLE).unwrap();
    let summary: Vec<_> = config.watches.iter().map(|watch| (&*watch.name, watch.policy.action)).collect();
    assert_eq!(summary, [("api", Action::Terminate), ("host", Action::Report)]);
    assert_eq!(config.settings.hooks.after, ["/bin/true", "two words"]);
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let untidy =
        WHOLE.replace("first_signal", "First-Signal").replace("terminate", "Terminate").replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{untidy}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{untidy}").into_bytes(), utf16] {
        std::fs::write(folder.path().join("loopmon.toml"), bytes).unwrap();
        assert_eq!(read(&folder.path().join("loopmon.toml")).unwrap(), parse(WHOLE).unwrap());
    }
}

#[test]
fn each_mistake_has_its_line_and_its_cause() {
    for (text, line, cause) in [
        ("\n\nnever = [", 3, "unclosed"),
        ("[[watch]]\nunit = 'a'\n\npatince = '1s'", 4, "did you mean `patience`"),
        ("[[watch]]\nunit = 'a'\npatience = 10", 3, "250ms"),
        ("[[watch]]\nunit = 'a'\naction = 'nuke'", 3, "expected report"),
        ("[[watch]]\nunit = 'a'\nexe = '/a'", 3, "one target"),
        ("[[watch]]\nunit = 'a'\n[[watch]]\naction = 'kill'", 3, "no target"),
        ("[[watch]]\nunit = 'a'\n\n[[watch]]\nunit = 'a'", 4, "already has"),
        ("[[watch]]\nexe = '/a/x'\n[[watch]]\nexe = '/b/x'", 3, "two watches"),
        ("[[watch]]\nexe = 'api'", 2, "starts with /"),
        ("[[watch]]\nunit = ''", 2, "unit's name"),
        ("\n[[watch]]\nhost = true\naction = 'kill'", 2, "whole host"),
        ("[[watch]]\nhost = true\naction = 'ask'\nAction = 'report'", 4, "twice"),
        ("[hooks]\nbefore = '/bin/echo hello'", 2, "no shell"),
        ("[hooks]\ndeadline = '2m'", 2, "at most"),
        ("readers = 'no-such-group'", 1, "no group"),
        ("metrics = 9477", 1, "127.0.0.1:9477"),
        ("retention = '0s'", 1, "more than zero"),
    ] {
        let mistake = parse(text).unwrap_err();
        assert!(mistake.line(text) == line && mistake.message.contains(cause), "{text}: {mistake:?}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    assert!(parse(&format!("never = {}", "[".repeat(100_000))).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line_that_it_has(at in 0..WHOLE.len(), cut in 0..8_usize, junk in "\\PC{0,3}") {
        let text = [&WHOLE[..at], &junk, &WHOLE[WHOLE.len().min(at + cut)..]].concat();
        if let Err(mistake) = parse(&text) {
            prop_assert!(mistake.line(&text) <= text.lines().count() + 1 && !mistake.message.is_empty());
        }
    }
}

#[test]
fn the_inspection_budget_takes_a_share_of_a_core_and_a_size() {
    let budget = parse("[inspection]\ncpu = '25%'\nmemory = '1 GiB'").unwrap().settings.budget;
    assert_eq!((budget.cpu_percent, budget.memory), (25.0, 1 << 30));
    for (setting, says) in
        [("memory = 256", "at least 32MB"), ("memory = 'lots'", "256MB"), ("cpu = '0.1'", "1%")]
    {
        let mistake = parse(&format!("[inspection]\n{setting}")).unwrap_err();
        assert!(mistake.message.contains(says), "{}", mistake.message);
    }
}
