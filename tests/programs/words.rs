// words ROUNDS: counts and sorts words in a thread, and now and then unwinds a panic.
use std::collections::HashMap;
use std::{env, panic, thread};

fn count(round: usize) -> usize {
    let mut seen: HashMap<String, usize> = HashMap::new();
    for number in 0..40 {
        *seen.entry(format!("{:x}", number * round % 23)).or_default() += 1;
    }
    let mut words: Vec<_> = seen.into_iter().collect();
    words.sort();
    words.len()
}

fn main() {
    let rounds: usize = env::args().nth(1).map_or(1, |text| text.parse().unwrap());
    let worker = thread::spawn(move || {
        for round in 0..rounds {
            let words = count(round);
            if round % 64 == 0 {
                assert!(panic::catch_unwind(|| panic::resume_unwind(Box::new(words))).is_err());
            }
        }
    });
    worker.join().unwrap();
}
