//! The inputs that descriptions give, and the mistakes that they can hold.

use loopmon_inputs::{Case, Class, Effort, Operation, describe};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const OPENAPI: &str = include_str!("orders.yaml");
const WSDL: &str = include_str!("login.wsdl");

fn operation(text: &str) -> Operation {
    describe(text.as_bytes(), None).unwrap().operations.remove(0)
}

fn cases(operation: &Operation, random: usize, seed: u64) -> Vec<Case> {
    operation.cases(Effort { pairs: 0, random, seed }).collect()
}

/// The first thing that is wrong with it, whether that costs a part, an operation or the whole.
fn complaint_about(text: &str) -> String {
    match describe(text.as_bytes(), None) {
        Ok(description) => match description.left_out.first() {
            Some(left_out) => left_out.reason.clone(),
            None => description.operations[0].gaps(Effort::default()).join("\n"),
        },
        Err(error) => error.to_string(),
    }
}

/// The class of the first request that holds this text.
fn class_of(operation: &Operation, part: &str) -> Option<Class> {
    let holds = |case: &&Case| {
        let request = operation.request("http://given/v1/", &case.value);
        assert!(request.url.starts_with("http://given/v1/"));
        format!("{} {}", request.url, request.body.unwrap_or_default()).contains(part)
    };
    cases(operation, 0, 0).iter().find(holds).map(|case| case.class)
}

#[test]
fn openapi_gives_each_edge_and_a_fault_just_past_it() {
    let order = operation(OPENAPI);
    for (part, class) in [
        ("/v1/orders/1 {\"code\":", Class::Valid),
        ("\"count\":99}", Class::Valid),
        ("\"count\":100}", Class::Faulty),
        ("\"count\":0}", Class::Faulty),
        ("/orders/2147483647 ", Class::Valid),
        ("/orders/2147483648 ", Class::Faulty),
        ("?rate=0 ", Class::Faulty),
        ("?rate=5e-324 ", Class::Valid),
        ("?rate=1e17 ", Class::Valid),
        ("?rate=NaN ", Class::Faulty),
        ("?rate=-Infinity ", Class::Faulty),
        ("\"day\":\"2024-02-29\"", Class::Valid),
        ("\"day\":\"2024-11-31\"", Class::Faulty),
        ("\"day\":null", Class::Valid),
        ("\"code\":\"\"", Class::Faulty),
        ("\"parts\":[]", Class::Valid),
    ] {
        assert_eq!(class_of(&order, part), Some(class), "{part}");
    }
    assert_eq!(class_of(&order, "/orders/ "), None);
}

/// Zhang's example: a login of 6 to 16 characters.
#[test]
fn wsdl_gives_the_lengths_of_the_paper_s_example() {
    let login = operation(WSDL);
    for (length, class) in [(5, Class::Faulty), (6, Class::Valid), (16, Class::Valid), (17, Class::Faulty)] {
        assert_eq!(class_of(&login, &format!("<id>{}</id>", "a".repeat(length))), Some(class));
    }
    assert_eq!(class_of(&login, "<weight>-INF</weight>"), Some(Class::Valid));
    assert_eq!(class_of(&login, " tries=\"256\""), Some(Class::Faulty));
    let request = login.request("http://given/", &cases(&login, 0, 0)[0].value);
    assert!(request.body.unwrap().contains(r#"<s:Body><Login xmlns="urn:login"><id>aaaaaa</id></Login>"#));
    assert_eq!(request.headers[0], ("SOAPAction".into(), "\"urn:login/Login\"".into()));
}

#[test]
fn a_mistake_is_named_with_its_line_and_nothing_is_fetched() {
    for (text, old, new, complaint) in [
        (OPENAPI, "maximum: 100", "maximum: many", "a number"),
        (OPENAPI, "type: number", "type: real", "no type `real`"),
        (OPENAPI, "'#/components/schemas/Order' # body", "'http://elsewhere.invalid/a.json'", "not fetched"),
        (OPENAPI, "'#/components/schemas/Order' # body", "'#/components/schemas/Odrer'", "names nothing"),
        (OPENAPI, "/orders/{id}:", "'@elsewhere.invalid/{id}':", "must start with"),
        (OPENAPI, "format: int32}", "format: int32]", ""),
        (WSDL, "<definitions", "<!DOCTYPE a [<!ENTITY b SYSTEM 'file:///absent'>]><definitions", "DOCTYPE"),
        (WSDL, "type=\"tns:Id\"", "type=\"tns:Di\"", "no type `Di`"),
        (WSDL, "value=\"16\"", "value=\"x\"", "maxLength"),
        (WSDL, "</types>", "</type>", "type"),
    ] {
        let line = 1 + text.lines().position(|line| line.contains(old)).unwrap();
        let said = complaint_about(&text.replace(old, new));
        assert!(
            said.contains(&format!("line {line}: ")) && said.contains(complaint),
            "{new}: {said}, not line {line}"
        );
    }
}

#[test]
fn a_schema_in_a_local_file_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let (start, end) = (WSDL.find("<x:simpleType").unwrap(), WSDL.find("<x:element name=\"Login\"").unwrap());
    let schema =
        format!("<x:schema xmlns:x='http://www.w3.org/2001/XMLSchema'>{}</x:schema>", &WSDL[start..end]);
    std::fs::write(folder.path().join("id.xsd"), schema).unwrap();
    let split = WSDL.replace(&WSDL[start..end], "<x:include schemaLocation='id.xsd'/>");
    let login = describe(split.as_bytes(), Some(folder.path())).unwrap().operations.remove(0);
    assert_eq!(cases(&login, 0, 0).len(), cases(&operation(WSDL), 0, 0).len());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn random_inputs_are_not_faulty_follow_their_seed_and_shrink_to_an_end(seed: u64, is_soap: bool) {
        let operation = operation(if is_soap { WSDL } else { OPENAPI });
        let edges = cases(&operation, 0, 0).len();
        let random = || cases(&operation, 5, seed).split_off(edges);
        prop_assert_eq!(format!("{:?}", random()), format!("{:?}", random()));
        for case in random() {
            prop_assert_ne!(case.class, Class::Faulty, "{}", case.value);
            let timid = std::iter::successors(Some(case), |case| operation.simpler(&case.value).last());
            prop_assert!(timid.take(1000).count() < 1000);
        }
    }

    #[test]
    fn a_description_with_a_piece_cut_out_is_read_or_refused(from: prop::sample::Index, length in 1..40_usize, is_soap: bool) {
        let mut bytes = Vec::from(if is_soap { WSDL } else { OPENAPI });
        let from = from.index(bytes.len() - length);
        bytes.drain(from..from + length);
        match describe(&bytes, None) {
            Ok(description) => prop_assert!(description.operations.iter().all(|operation| !cases(operation, 1, 0).is_empty())),
            Err(error) => prop_assert!(error.line <= bytes.split(|&byte| byte == b'\n').count()),
        }
    }
}
