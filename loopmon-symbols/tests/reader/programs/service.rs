use std::hint::black_box;

struct Server(u64);

impl Drop for Server {
    #[inline(never)]
    fn drop(&mut self) {
        black_box(self.0);
    }
}

#[inline(never)]
pub fn handle(path: &str, retries: u32) -> usize {
    black_box(path).len() + black_box(retries) as usize
}

fn main() {
    let _server = black_box(Server(1));
    black_box(handle(black_box("/"), black_box(3)));
}
