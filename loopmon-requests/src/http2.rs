//! The frames of cleartext HTTP/2, which gRPC uses too. Headers are compressed, so only streams are told apart.

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RESET: u8 = 3;
/// Extensions have the few numbers past those of the standard.
const HIGHEST_KIND: u8 = 0x10;
const LONGEST_FRAME: u64 = 1 << 20;
const HEADER: usize = 9;

/// One direction of a connection.
#[derive(Default)]
pub struct Frames {
    /// What is left of the frame that is under way.
    left: u64,
    header: Vec<u8>,
}

impl Frames {
    pub fn of_client() -> Self {
        Self { left: PREFACE.len() as u64, header: Vec::new() }
    }

    /// Gives each frame's kind and stream. `bytes` are the first of `length`. Returns `false` if a frame may have been
    /// missed, and then takes the next transfer to begin with one, as nearly all do.
    pub fn walk(&mut self, bytes: &[u8], length: u64, mut on_frame: impl FnMut(u8, u32)) -> bool {
        let mut at = 0;
        while self.left < length - at {
            at += std::mem::take(&mut self.left);
            let Some(&byte) = bytes.get(at as usize) else { return self.start_afresh() };
            self.header.push(byte);
            at += 1;
            if let Ok([a, b, c, kind, _, stream @ ..]) = <[u8; HEADER]>::try_from(&self.header[..]) {
                self.left = u32::from_be_bytes([0, a, b, c]).into();
                if kind > HIGHEST_KIND || self.left > LONGEST_FRAME {
                    return self.start_afresh();
                }
                self.header.clear();
                on_frame(kind, u32::from_be_bytes(stream));
            }
        }
        self.left -= length - at;
        true
    }

    fn start_afresh(&mut self) -> bool {
        *self = Self::default();
        false
    }
}
