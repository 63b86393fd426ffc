//! Files of rows, as people save them.

use loopmon_inputs::{Commas, read_rows};

fn values(bytes: &[u8]) -> Vec<String> {
    read_rows(bytes, Some(Commas::Decimal)).unwrap().iter().map(|row| row.value.to_string()).collect()
}

#[test]
fn however_it_is_saved_the_rows_are_the_same() {
    let utf_16: Vec<u8> = "\u{feff}x\ty\r\n0.5\t007\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        &b"x,y\n0.5,007"[..],
        b"\xef\xbb\xbf\r\n\"x\", y,\r\n\r\n,,\r\n 0.5 ,\"007\",\r\n",
        b"sep=;\nx;y\n0,5;007\n",
        b"x|y\r0.5|007\r",
        b"\n{\"x\": 0.5, \"y\": \"007\"}\r\n\r\n",
        &utf_16,
    ] {
        assert_eq!(values(bytes), [r#"{"x":0.5,"y":"007"}"#], "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (bytes, line, complaint) in [
        (&b"x,y\n1,2\n\n1,2,3\n"[..], 4, "3 cells"),
        (b"x;y\n1;0,5\n", 2, "decimal comma"),
        (b"x,y\n1,\"2\n3,4\n", 2, "never closed"),
        (b"1,2\n3,4\n", 1, "name the columns"),
        (b"x,X\n3,4\n", 1, "two columns"),
        (b"x\n1\n\xe9\n", 3, "UTF-8"),
        (b"{\"x\": 1}\n{\"x\" 1}\n", 2, "expected"),
        (b"x,y\n", 1, "no rows"),
    ] {
        let error = read_rows(bytes, None).unwrap_err();
        assert!(error.line == line && error.message.contains(complaint), "{}: {error}", bytes.escape_ascii());
    }
}

#[test]
fn a_cell_stays_inside_its_place() {
    let row = read_rows(b"Id,q\n../a?b,{id} & c\n", None).unwrap().remove(0);
    assert_eq!(row.request("get", "http://h/{id}").unwrap().url, "http://h/..%2Fa%3Fb?q=%7Bid%7D%20%26%20c");
    assert_eq!(row.request("post", "http://h/{id}").unwrap().body.unwrap(), r#"{"q":"{id} & c"}"#);
    assert_eq!(row.fill("{print {q}}"), "{print {id} & c}");
    assert!(row.request("get", "http://h/{name}").unwrap_err().message.contains("`{name}`"));
}
