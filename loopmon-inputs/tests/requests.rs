//! Each part of a description reaches the wire in the form that its standard gives, or is listed as a gap.

use std::fs;

use loopmon_inputs::{Class, Description, Effort, Operation, describe};

const EFFORT: Effort = Effort { pairs: 500, random: 0, seed: 0 };
const WSDL: &str = include_str!("login.wsdl");

fn read(text: &str) -> Description {
    describe(text.as_bytes(), None).unwrap()
}

fn post(path: &str, operation: &str) -> Operation {
    let mut description = read(&format!("openapi: 3.1.0\npaths:\n  '{path}':\n    post: {operation}\n"));
    assert!(description.left_out.is_empty(), "{:?}", description.left_out);
    description.operations.remove(0)
}

fn with_body(media_type: &str, schema: &str) -> Operation {
    post("/a", &format!("{{requestBody: {{content: {{'{media_type}': {{schema: {schema}}}}}}}}}"))
}

/// The URL, the headers and the body of each that is not faulty.
fn sent(operation: &Operation) -> Vec<String> {
    let text = |case: loopmon_inputs::Case| {
        let request = operation.request("", &case.value);
        let headers: String =
            request.headers.iter().map(|(name, value)| format!("{name}: {value}; ")).collect();
        format!("{} {headers}{}", request.url, request.body.unwrap_or_default())
    };
    operation.cases(EFFORT).filter(|case| case.class != Class::Faulty).map(text).collect()
}

#[track_caller]
fn assert_sends(operation: &Operation, parts: &[&str]) {
    let all = sent(operation);
    for part in parts {
        assert!(all.iter().any(|request| request.contains(part)), "no {part} in {all:#?}");
    }
}

#[test]
fn each_style_is_written_as_the_standard_s_table_has_it() {
    let (list, object) = ("type: array, example: [a, 'b,c']", "type: object, example: {G: 2, R: 1}");
    for (parameter, schema, wanted) in [
        ("in: path", list, "/a,b%2Cc "),
        ("in: path", object, "/G,2,R,1 "),
        ("in: path, explode: true", object, "/G=2,R=1 "),
        ("in: path, style: label", "type: integer", "/.1 "),
        ("in: path, style: label", list, "/.a,b%2Cc "),
        ("in: path, style: label, explode: true", list, "/.a.b%2Cc "),
        ("in: path, style: label, explode: true", object, "/.G=2.R=1 "),
        ("in: path, style: matrix", list, "/;c=a,b%2Cc "),
        ("in: path, style: matrix, explode: true", list, "/;c=a;c=b%2Cc "),
        ("in: path, style: matrix, explode: true", object, "/;G=2;R=1 "),
        ("in: query", list, "/?c=a&c=b%2Cc "),
        ("in: query", object, "/?G=2&R=1 "),
        ("in: query, explode: false", object, "/?c=G,2,R,1 "),
        ("in: query, style: spaceDelimited", list, "/?c=a%20b%2Cc "),
        ("in: query, style: pipeDelimited", object, "/?c=G%7C2%7CR%7C1 "),
        ("in: query, style: deepObject", object, "/?c%5BG%5D=2&c%5BR%5D=1 "),
        ("in: header, explode: true", object, "/ c: G=2,R=1; "),
        ("in: cookie", "type: integer", "/ Cookie: c=1; "),
    ] {
        let path = if parameter.contains("path") { "/{c}" } else { "/" };
        let operation = post(
            path,
            &format!("{{parameters: [{{name: c, required: true, {parameter}, schema: {{{schema}}}}}]}}"),
        );
        assert_eq!(sent(&operation)[0], wanted, "{parameter}");
    }
    let in_json =
        "{parameters: [{name: c, in: query, content: {application/json: {schema: {type: array}}}}]}";
    assert_sends(&post("/", in_json), &["/?c=%5B1%5D "]);
    let namesakes = "{parameters: [{name: c, in: path, example: 5}, {name: c, in: query, example: 6}]}";
    assert_sends(&post("/{c}", namesakes), &["/5?c=6 "]);
}

#[test]
fn a_required_parameter_with_an_awkward_typical_value_does_not_cost_the_others_their_inputs() {
    for (awkward, wanted) in [
        ("in: header, example: Bearer x", "/?n=0 c: Bearer x; "),
        ("in: query, schema: {type: array, default: []}", "/?c=1&n=0 "),
        ("in: query, style: deepObject, schema: {properties: {x: {type: integer}}}", "/?n=0 "),
    ] {
        let parameters = format!("[{{name: c, required: true, {awkward}}}, {{name: n, in: query}}]");
        assert_sends(&post("/", &format!("{{parameters: {parameters}}}")), &[wanted]);
    }
}

#[test]
fn a_map_gets_entries_with_varied_values_and_entries_that_lead_back_to_themselves() {
    let map = |rest: &str| with_body("application/json", &format!("{{type: object, {rest}}}"));
    assert_sends(
        &map("additionalProperties: {type: integer}"),
        &[r#"{"1":0}"#, r#"{"1":2,"2":1}"#, r#"{"":1}"#],
    );
    assert_sends(&map("additionalProperties: {type: string}"), &[r#"{"a":"a"}"#, r#"{"a":"b","b":"a"}"#]);
    assert_sends(
        &map("propertyNames: {enum: [red]}, additionalProperties: {type: integer}"),
        &[r#"{"red":-1}"#],
    );
    assert_sends(&map("patternProperties: {'^x$': {type: boolean}}"), &[r#"{"x":false}"#]);
    let bounded = sent(&map("additionalProperties: {type: integer, minimum: 2}"));
    assert!(!bounded.iter().any(|request| request.contains(":1")), "{bounded:?}");
}

#[test]
fn an_optional_multipart_body_is_sent_with_its_fields_and_files() {
    let schema =
        "{required: [data], properties: {data: {type: string, format: binary}, size: {type: integer}}}";
    assert_sends(
        &with_body("multipart/form-data", schema),
        &["Content-Type: multipart/form-data; boundary=loopmon-boundary-0; --loopmon-boundary-0\r\n\
           Content-Disposition: form-data; name=\"data\"; filename=\"file\"\r\n\
           Content-Type: application/octet-stream\r\n\r\na\r\n--loopmon-boundary-0\r\n\
           Content-Disposition: form-data; name=\"size\"\r\n\r\n0\r\n--loopmon-boundary-0--\r\n"],
    );
}

#[test]
fn every_branch_of_a_union_is_varied_and_has_its_tag() {
    let shapes = read(
        "openapi: 3.0.0
paths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: '#/Shape'}}}}}}}
Shape:
  oneOf: [{$ref: '#/Disc'}, {$ref: '#/Box'}]
  discriminator: {propertyName: kind, mapping: {box: '#/Box'}}
Base: {properties: {kind: {type: string}}}
Disc: {allOf: [{$ref: '#/Base'}], required: [r], properties: {r: {type: integer}}}
Box: {allOf: [{$ref: '#/Base'}], required: [h, w], properties: {h: {type: integer}, w: {type: integer}}}",
    );
    assert_sends(&shapes.operations[0], &[r#"{"r":0,"kind":"Disc"}"#, r#"{"h":0,"w":-1,"kind":"box"}"#]);
    assert_sends(&with_body("application/json", "{type: [boolean, integer]}"), &["; false", "; -1"]);
}

#[test]
fn two_parts_are_varied_together_and_a_limit_on_that_is_listed() {
    let operation = post(
        "/a",
        "{parameters: [{name: mode, in: query, schema: {enum: [up, down, wrap]}}], requestBody: {required: true, \
         content: {application/json: {schema: {properties: {step: {type: integer, maximum: 9}}}}}}}",
    );
    assert_sends(&operation, &[r#"/a?mode=wrap Content-Type: application/json; {"step":9}"#]);
    assert!(operation.gaps(EFFORT).is_empty());
    assert!(operation.gaps(Effort { pairs: 2, ..EFFORT })[0].contains("only its first 2 pairs"));
}

#[test]
fn soap_sends_its_headers_and_every_branch_of_a_choice() {
    let text = WSDL
        .replace("<portType", "<message name='H'><part name='h' element='tns:Depth'/></message><portType")
        .replace("<soap:body ", "<soap:header message='tns:H' part='h'/><soap:body ")
        .replace("</x:schema>", "<x:element name='Depth' type='x:int'/></x:schema>")
        .replace(
            "</x:sequence>",
            "<x:choice><x:element name='pin' type='x:int'/><x:element name='key' type='x:byte'/></x:choice></x:sequence>",
        );
    assert_sends(
        &read(&text).operations[0],
        &[
            r#"<s:Header><Depth xmlns="urn:login">0</Depth></s:Header><s:Body>"#,
            "<id>aaaaaa</id><pin>0</pin></Login>",
            "<id>aaaaaa</id><key>127</key></Login>",
        ],
    );
}

#[test]
fn swagger_2_gives_its_parameters_bodies_and_forms() {
    let description = read(
        "swagger: '2.0'
basePath: /v2
paths:
  /a/{id}:
    post:
      parameters:
        - {name: id, in: path, type: integer, maximum: 7}
        - {name: tags, in: query, type: array, items: {type: string}, collectionFormat: pipes}
        - {name: pet, in: body, schema: {$ref: '#/definitions/Pet'}}
    put:
      parameters: [{name: id, in: path, type: integer}, {name: n, in: formData, type: integer}]
    patch:
      parameters: [{name: id, in: path, type: integer}, {name: photo, in: formData, type: file}]
definitions: {Pet: {properties: {age: {type: integer}}}}",
    );
    let [post, put, patch] = &description.operations[..] else { panic!("{:?}", description.left_out) };
    assert_sends(post, &["/a/7 ", "?tags=a%7Ca ", r#"application/json; {"age":0}"#]);
    assert_sends(put, &["application/x-www-form-urlencoded; n=-1"]);
    assert_sends(patch, &["name=\"photo\"; filename="]);
    assert_eq!(description.base_path.as_deref(), Some("/v2"));
}

#[test]
fn a_reference_leads_to_a_local_file_and_from_there_to_the_next() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("parts")).unwrap();
    let item = "get: {parameters: [{name: n, in: query, schema: {$ref: '#/N'}}]}\nN: {$ref: '../my%20types.json#/N'}";
    fs::write(folder.path().join("parts/a.yaml"), item).unwrap();
    fs::write(folder.path().join("my types.json"), r#"{"N": {"type": "integer", "maximum": 77}}"#).unwrap();
    let text = "openapi: 3.0.0\npaths:\n  /a: {$ref: parts/a.yaml}\n  /b: {$ref: absent.yaml}";

    let description = describe(text.as_bytes(), Some(folder.path())).unwrap();
    assert_sends(&description.operations[0], &["/a?n=77 "]);
    assert!(description.left_out[0].reason.starts_with("line 4: `absent.yaml` cannot be read"));
    assert!(read(text).left_out[0].reason.contains("not fetched"), "a served description reads no file");
}

#[test]
fn a_number_of_any_size_is_read() {
    for (bound, edge) in [
        ("minimum: -9223372036854776000", "n=-9223372036854775808 "),
        ("maximum: 18446744073709552000", "n=18446744073709551616 "),
        ("maximum: .inf", "n=2147483648 "),
        ("maximum: 1e999", "n=2147483648 "),
    ] {
        let parameter =
            format!("{{parameters: [{{name: n, in: query, schema: {{type: integer, {bound}}}}}]}}");
        assert_sends(&post("/a", &parameter), &[edge]);
    }
}

#[test]
fn a_flaw_costs_only_the_part_that_has_it() {
    let description = read(
        "openapi: 3.0.0
paths:
  /a/{id}: {get: {}}
  /b:
    get:
      parameters:
        - {name: odd, in: query, schema: {type: real}}
        - {name: n, in: query, schema: {type: integer, multipleOf: 5}}",
    );
    let ([left_out], [kept]) = (&description.left_out[..], &description.operations[..]) else { panic!() };
    assert!(left_out.name == "GET /a/{id}" && left_out.reason.contains("`{id}`"), "{left_out:?}");
    assert_sends(kept, &["/b?n=0 "]);
    assert_eq!(
        kept.gaps(EFFORT),
        [
            "`odd` is left out: line 7: there is no type `real`",
            "`n` has a `multipleOf` that is not followed, so its values may be refused"
        ]
    );
}

#[test]
fn the_inputs_of_a_wide_body_are_made_one_at_a_time() {
    let names: Vec<_> = (0..1500).map(|number| format!("f{number}")).collect();
    let properties: Vec<_> = names.iter().map(|name| format!("{name}: {{type: string}}")).collect();
    let schema = format!("{{required: [{}], properties: {{{}}}}}", names.join(", "), properties.join(", "));
    let operation = with_body("application/json", &schema);

    let case = operation.cases(EFFORT).nth(20).unwrap();
    assert!(
        case.value.to_string().contains(r#""f1499":"a""#) && operation.simpler(&case.value).next().is_some()
    );
}

#[test]
fn types_that_all_hold_each_other_are_cut_short_and_not_the_parameters_after_them() {
    let links: String = (0..12).map(|number| format!("p{number}: {{$ref: '#/T'}}, ")).collect();
    let description = read(&format!(
        "openapi: 3.0.0\nT: {{properties: {{{links}}}}}\npaths: {{/a: {{get: {{parameters: [\
         {{name: t, in: query, schema: {{$ref: '#/T'}}}}, {{name: n, in: query, required: true, schema: {{enum: [7]}}}}]}}}}}}"
    ));
    let operation = &description.operations[0];
    assert_eq!(operation.cases(EFFORT).next().unwrap().value.to_string(), r#"{"n":7}"#);
    assert!(operation.gaps(Effort::default()).iter().any(|gap| gap.contains("nested too deep")));
}
