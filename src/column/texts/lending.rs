//! Texts to and from the two layouts that Arrow has for them: offsets into bytes, and views.

use std::ops::Range;

use rayon::prelude::*;

use super::view::{HEAD, INLINE, View};
use super::{Texts, long_bytes};
use crate::column::{Buf, MORSEL_ROWS, PARALLEL_ROWS, from_parts, memory, morsel_lens};
use crate::error::{Result, bail};

/// Arrow's views as a column's, which they are if they are short.
struct Views(Buf<i128>);

impl AsRef<[View]> for Views {
    fn as_ref(&self) -> &[View] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Texts {
    /// The values that lie at each row's `range` in `bytes`.
    pub fn within(
        bytes: Buf<u8>,
        rows: usize,
        range: impl Fn(usize) -> Range<usize> + Sync,
    ) -> Result<Texts> {
        let views = each_view(rows, |row| View::new(&bytes[range(row)], range(row).start))?;
        Texts::over(bytes, views)
    }

    /// The values of Arrow's string views, whose long ones lie in `buffers`. If all are short,
    /// nothing is copied.
    pub fn of_views(views: Buf<i128>, buffers: &[Buf<u8>]) -> Result<Texts> {
        let held = views.len();
        let views = Buf::lent(Views(views), held);
        let are_short = |part: &[View]| part.iter().all(View::is_well_formed_short);
        if views.par_chunks(PARALLEL_ROWS).all(are_short) {
            return Ok(Texts { views, ..Texts::default() });
        }
        let place = |view: &View| {
            let [_, _, buffer, start] = bytemuck::cast::<_, [u32; 4]>(view.0);
            (buffer as usize, start as usize)
        };
        let value = |row: usize| match &views[row] {
            view if view.is_short() => view.bytes(&[]),
            view => &buffers[place(view).0][place(view).1..][..view.len()],
        };
        let sizes: Vec<usize> = buffers.iter().map(|buffer| buffer.len()).collect();
        // A slice of a long array comes with all of its buffers.
        if long_bytes(&views) < sizes.iter().sum::<usize>() / 2 {
            let mut texts = Texts::default();
            return (0..held).try_for_each(|row| texts.push(value(row))).map(|()| texts);
        }
        let starts: Vec<usize> =
            sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let own = each_view(held, |row| match &views[row] {
            view if view.is_short() => View::new(value(row), 0),
            view => View::new(value(row), starts[place(view).0] + place(view).1),
        })?;
        match from_parts(&sizes, &|index| Some(buffers[index].clone())) {
            Some(heap) => Texts::over(heap.into(), own),
            None => bail!("out of memory: cannot allocate the text of {held} rows"),
        }
    }

    /// The heap is kept if long values fill half of it.
    fn over(heap: Buf<u8>, views: Vec<View>) -> Result<Texts> {
        let mut texts = Texts { views: views.into(), heap, garbage: 0 };
        let used = texts.long_bytes();
        if used == 0 {
            texts.heap = Buf::default();
        } else if used < texts.heap.len() / 2 {
            texts.compact()?;
        } else {
            texts.garbage = texts.heap.len().saturating_sub(used);
        }
        Ok(texts)
    }

    /// The values end to end, and the offsets between which each lies.
    pub fn packed(&self) -> Result<(Vec<u8>, Vec<i64>)> {
        let total = self.views.iter().map(View::len).sum::<usize>();
        memory::check(total)?;
        let (mut bytes, mut offsets) = (vec![0; total + INLINE], memory::try_vec(self.len() + 1)?);
        let mut end = 0;
        offsets.push(0);
        for view in self.views.iter() {
            // A copy of a fixed length needs no call, and the next value overwrites the excess.
            if view.is_short() {
                bytes[end..end + INLINE].copy_from_slice(&view.0[HEAD..]);
            } else {
                bytes[end..end + view.len()].copy_from_slice(view.bytes(&self.heap));
            }
            end += view.len();
            offsets.push(end as i64);
        }
        bytes.truncate(total);
        Ok((bytes, offsets))
    }
}

fn each_view(rows: usize, view: impl Fn(usize) -> Result<View> + Sync) -> Result<Vec<View>> {
    let some = |rows: Range<usize>| {
        let mut views = memory::try_vec(rows.len())?;
        for row in rows {
            views.push(view(row)?);
        }
        Ok(views)
    };
    let morsel = |index: usize| index * MORSEL_ROWS..rows.min((index + 1) * MORSEL_ROWS);
    let part = |index| some(morsel(index)).ok().map(Buf::from);
    // If a part fails, one thread finds the error again.
    let shared = (rows >= PARALLEL_ROWS).then(|| from_parts(&morsel_lens(rows), &part));
    shared.flatten().map_or_else(|| some(0..rows), Ok)
}
