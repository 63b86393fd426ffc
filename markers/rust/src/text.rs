//! A marker's source text, as integers. Braces and quotes could not go into an assembly template.

const CAPACITY: usize = 512;
const LONGEST_FILE: usize = 160;

/// The file's name and then each field, with a NUL after each.
pub struct Text {
    bytes: [u8; CAPACITY],
    size: usize,
}

impl Text {
    /// What does not fit is cut: the start of the file's name, and the end of a field.
    pub const fn new(file: &str, fields: &[&str]) -> Self {
        let mut text = Self { bytes: [0; CAPACITY], size: 0 };
        text.push(file.as_bytes().split_at(file.len().saturating_sub(LONGEST_FILE)).1, LONGEST_FILE);
        let mut index = 0;
        while index < fields.len() {
            let share = (CAPACITY - text.size) / (fields.len() - index);
            text.push(fields[index].as_bytes(), share - 1);
            index += 1;
        }
        text
    }

    const fn push(&mut self, field: &[u8], longest: usize) {
        let mut index = 0;
        while index < field.len() && index < longest {
            self.bytes[self.size + index] = field[index];
            index += 1;
        }
        self.size += index + 1;
    }

    pub const fn size(&self) -> usize {
        self.size
    }

    /// The `index`th group of 16 bytes.
    pub const fn word(&self, index: usize) -> u128 {
        match self.bytes.split_at(16 * index).1.first_chunk() {
            Some(bytes) => u128::from_le_bytes(*bytes),
            None => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_and_keeps_every_field() {
        let long = core::str::from_utf8(&[b'a'; 600]).unwrap();
        let text = Text::new(long, &[long, "<", long]);
        assert_eq!(text.size(), CAPACITY);
        let mut fields = text.bytes.split(|&byte| byte == 0);
        assert_eq!(fields.nth(2), Some(&b"<"[..]));
        assert_eq!(fields.count(), 2);
    }
}
