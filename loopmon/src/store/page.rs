//! Tables are read a page at a time, so that a read's memory does not grow with the store.

/// The rows of every page, up to the first that is empty or fails. `fetch` is given the last row of the page before.
pub fn all_pages<T, E>(
    mut fetch: impl FnMut(Option<&T>) -> Result<Vec<T>, E>,
) -> Result<impl Iterator<Item = Result<T, E>>, E> {
    let mut next = Some(Ok(fetch(None)?));
    let pages = std::iter::from_fn(move || {
        Some(match next.take()? {
            Ok(rows) => {
                next = rows.last().map(|last| fetch(Some(last)));
                rows.into_iter().map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        })
    });
    Ok(pages.flatten())
}
