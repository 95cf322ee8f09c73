// Waits inside a method of a trait. See parked.c.
use std::io::stdin;

trait Wait {
    fn wait(&self) -> usize;
}

struct Side<T>(T);

impl<T> Wait for Side<T> {
    #[inline(never)]
    fn wait(&self) -> usize {
        let mut line = String::new();
        stdin().read_line(&mut line).unwrap();
        println!("{0} {0}", std::process::id());
        stdin().read_line(&mut line).unwrap()
    }
}

#[inline(never)]
fn outer() -> usize {
    Side(1u8).wait() + 1
}

fn main() {
    std::process::exit(outer() as i32);
}
