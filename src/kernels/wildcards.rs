//! The patterns of `like`: `%` stands for any text and `?` for any one character.

use memchr::memmem::Finder;

/// The pieces between the `%` signs. The first must start the text and the last must end it. One
/// that has no `?` has a searcher.
pub struct Wildcards<'a>(Vec<(&'a str, Option<Finder<'a>>)>);

impl Wildcards<'_> {
    pub fn new(pattern: &str) -> Wildcards<'_> {
        let pieces = pattern.split('%');
        Wildcards(pieces.map(|own| (own, (!own.contains('?')).then(|| Finder::new(own)))).collect())
    }

    #[inline(always)]
    pub fn matches(&self, text: &str) -> bool {
        matches_pieces(text, self.0.iter().map(|(piece, finder)| (*piece, finder.as_ref())))
    }
}

/// For a pattern that is used once.
pub fn is_like(text: &str, pattern: &str) -> bool {
    matches_pieces(text, pattern.split('%').map(|piece| (piece, None)))
}

/// Taking the earliest place for each piece never loses a match, so there is no backtracking.
#[inline(always)]
fn matches_pieces<'a>(
    text: &str,
    mut pieces: impl DoubleEndedIterator<Item = (&'a str, Option<&'a Finder<'a>>)>,
) -> bool {
    let Some(mut rest) = strip(text, pieces.next().unwrap_or_default().0) else { return false };
    let Some((last, _)) = pieces.next_back() else { return rest.is_empty() };
    for (piece, finder) in pieces {
        let Some(later) = after(rest, piece, finder) else { return false };
        rest = later;
    }
    let mut ending = rest.chars().rev();
    last.chars()
        .rev()
        .all(|wanted| ending.next().is_some_and(|found| wanted == '?' || wanted == found))
}

/// What follows `piece` at the start of `text`.
#[inline(always)]
fn strip<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    let mut rest = text.chars();
    piece
        .chars()
        .all(|wanted| rest.next().is_some_and(|found| wanted == '?' || wanted == found))
        .then_some(rest.as_str())
}

/// What follows the first occurrence of `piece`.
#[inline(always)]
fn after<'a>(text: &'a str, piece: &str, finder: Option<&Finder>) -> Option<&'a str> {
    let at = match finder {
        Some(finder) => finder.find(text.as_bytes()),
        None if piece.contains('?') => {
            return text.char_indices().find_map(|(at, _)| strip(&text[at..], piece));
        }
        None => text.find(piece),
    };
    text.get(at? + piece.len()..)
}
