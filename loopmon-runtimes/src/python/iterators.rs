//! Says how far an iterator has come. These layouts are private to CPython's C files, but have seldom changed.

use super::frames::Frame;
use super::objects::Heap;
use crate::Kind;

/// Iterators wrap iterators, and `zip` wraps several.
const DEEPEST: u8 = 5;
const MOST_ZIPPED: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// The items that it has given. `None` where it does not keep count.
    taken: Option<u64>,
    left: u64,
    /// The object that it goes through.
    pub source: Option<u64>,
}

impl Progress {
    /// An iterator that knows only what is left is like a collection that shrinks.
    pub fn kind(self) -> Kind {
        match self.taken {
            Some(position) => Kind::Cursor { position, length: position.checked_add(self.left) },
            None => Kind::Collection { length: self.left },
        }
    }

    pub fn at_index(heap: &Heap, source: u64, index: u64) -> Option<Self> {
        Some(Self {
            taken: Some(index),
            left: heap.length(source)?.saturating_sub(index),
            source: Some(source),
        })
    }

    fn with_left(length: u64, left: u64, source: u64) -> Option<Self> {
        Some(Self { taken: Some(length.checked_sub(left)?), left, source: Some(source) })
    }
}

/// `None` unless it is an iterator whose end is in sight.
pub(super) fn progress(heap: &Heap, iterator: u64, depth: u8) -> Option<Progress> {
    let class = heap.class_of(iterator).filter(|_| depth < DEEPEST)?;
    let (field, count) = (|offset| heap.field(iterator, offset), |offset| heap.count(iterator, offset));
    let inner = |offset| progress(heap, field(offset)?, depth + 1);
    let each = |offset| {
        let iterators = heap.items(field(offset)?, MOST_ZIPPED)?;
        Some(iterators.into_iter().map(|inner| progress(heap, inner, depth + 1)))
    };
    let shortest = |offset| each(offset)?.flatten().min_by_key(|inner| inner.left);
    match &*class.builtin {
        "list_iterator"
        | "tuple_iterator"
        | "str_iterator"
        | "str_ascii_iterator"
        | "bytes_iterator"
        | "bytearray_iterator"
        | "iterator"
        | "arrayiterator"
        | "array.arrayiterator" => Progress::at_index(heap, field(8)?, count(0)?),
        "list_reverseiterator" | "reversed" => {
            let left = field(0)?.wrapping_add(1);
            Progress::with_left(heap.length(field(8)?)?, left, field(8)?)
        }
        "dict_keyiterator"
        | "dict_valueiterator"
        | "dict_itemiterator"
        | "dict_reversekeyiterator"
        | "dict_reversevalueiterator"
        | "dict_reverseitemiterator" => Progress::with_left(count(8)?, count(32)?, field(0)?),
        "set_iterator" => Progress::with_left(count(8)?, count(24)?, field(0)?),
        "_collections._deque_iterator" | "collections._deque_iterator" | "_deque_iterator" => {
            Progress::with_left(heap.length(field(16)?)?, count(32)?, field(16)?)
        }
        "range_iterator" => range(heap, |index| Some(field(8 * index)?.cast_signed().into())),
        "longrange_iterator" => range(heap, |index| heap.integer(field(8 * index)?)),
        "_io.StringIO" | "_io.BytesIO" => {
            let (taken, length) = (count(8)?, count(16)?);
            Some(Progress { taken: Some(taken), left: length.saturating_sub(taken), source: Some(iterator) })
        }
        "enumerate"
        | "filter"
        | "itertools.filterfalse"
        | "itertools.takewhile"
        | "itertools.dropwhile"
        | "itertools.starmap"
        | "itertools.accumulate"
        | "itertools.chain" => inner(8),
        "itertools.pairwise" | "itertools.compress" | "itertools.groupby" | "itertools.batched" => inner(0),
        "map" => shortest(0),
        "zip" => shortest(8),
        "itertools.zip_longest" => {
            each(16)?.collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|inner| inner.left)
        }
        "itertools.islice" => {
            let own = || {
                let (taken, stop) = (count(32)?, count(16)?);
                Some(Progress { taken: Some(taken), left: stop.saturating_sub(taken), source: None })
            };
            [own(), inner(0)].into_iter().flatten().min_by_key(|found| found.left)
        }
        "itertools.repeat" => Some(Progress { taken: None, left: count(8)?, source: None }),
        "itertools.product" => product(heap, field(0)?, field(8)?),
        "generator" => Frame::of_generator(heap, iterator)?.outermost_progress(depth + 1),
        _ => None,
    }
}

/// Since 3.12 a range's iterator forgets where it began, so a rising one is taken to have begun at 0.
fn range(heap: &Heap, field: impl Fn(u64) -> Option<i128>) -> Option<Progress> {
    let (taken, left) = if heap.layout.minor < 12 {
        (Some(field(0)?), field(3)?.checked_sub(field(0)?)?)
    } else {
        let (next, step) = (field(0)?, field(1)?);
        ((next >= 0 && step > 0).then(|| next / step), field(2)?)
    };
    Some(Progress {
        taken: taken.and_then(|taken| taken.try_into().ok()),
        left: left.try_into().ok()?,
        source: None,
    })
}

/// The indices of the item that it gave last are the digits of that item's number.
fn product(heap: &Heap, pools: u64, indices: u64) -> Option<Progress> {
    let pools = heap.items(pools, u64::BITS.into()).filter(|pools| pools.len() < u64::BITS as usize)?;
    let (mut number, mut length) = (0_u64, 1_u64);
    for (&pool, index) in pools.iter().zip(heap.words(indices, pools.len() as u64)?) {
        let size = heap.length(pool).filter(|&size| index < size)?;
        length = length.checked_mul(size)?;
        number = number * size + index;
    }
    Some(Progress { taken: Some(number + 1), left: length - number - 1, source: None })
}
