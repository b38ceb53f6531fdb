//! The patterns of `like`: `%` stands for any text and `?` for any one character.

/// The pieces between the `%` signs. The first must start the text and the last must end it.
pub struct Wildcards(Vec<String>);

impl Wildcards {
    pub fn new(pattern: &str) -> Wildcards {
        Wildcards(pattern.split('%').map(str::to_owned).collect())
    }

    pub fn matches(&self, text: &str) -> bool {
        matches_pieces(text, self.0.iter().map(String::as_str))
    }
}

/// For a pattern that is used once.
pub fn is_like(text: &str, pattern: &str) -> bool {
    matches_pieces(text, pattern.split('%'))
}

/// Taking the earliest place for each piece never loses a match, so there is no backtracking.
fn matches_pieces<'a>(text: &str, mut pieces: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let Some(mut rest) = strip(text, pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        let Some(later) = after(rest, piece) else { return false };
        rest = later;
    }
    let mut ending = rest.chars().rev();
    last.chars()
        .rev()
        .all(|wanted| ending.next().is_some_and(|found| wanted == '?' || wanted == found))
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
