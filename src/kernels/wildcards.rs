//! The patterns of `like`: `%` stands for any text and `?` for any one character.

/// The pieces between the `%` signs. The first must start the text and the last must end it.
pub struct Wildcards(Vec<String>);

impl Wildcards {
    pub fn new(pattern: &str) -> Wildcards {
        Wildcards(pattern.split('%').map(str::to_owned).collect())
    }

    /// Taking the earliest place for each piece never loses a match, so there is no backtracking.
    pub fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else {
            return strip(text, &self.0[0]) == Some("");
        };
        let rest = strip(text, first)
            .and_then(|rest| middle.iter().try_fold(rest, |rest, piece| after(rest, piece)));
        rest.is_some_and(|rest| {
            let mut ending = rest.chars().rev();
            last.chars()
                .rev()
                .all(|wanted| ending.next().is_some_and(|found| wanted == '?' || wanted == found))
        })
    }
}

/// What follows `piece` at the start of `text`.
fn strip<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    let mut rest = text.chars();
    piece
        .chars()
        .all(|wanted| rest.next().is_some_and(|found| wanted == '?' || wanted == found))
        .then_some(rest.as_str())
}

/// What follows the first occurrence of `piece`.
fn after<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    if piece.contains('?') {
        return text.char_indices().find_map(|(at, _)| strip(&text[at..], piece));
    }
    text.find(piece).map(|at| &text[at + piece.len()..])
}
