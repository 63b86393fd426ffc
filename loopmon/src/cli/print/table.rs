//! Columns that line up.

use std::io::{self, Write};
use std::ops::Range;

use super::Escaped;
use super::style::{PLAIN, STRONG};

/// A longer cell, such as a C++ name, pushes its own row along instead of widening them all.
const WIDEST_COLUMN: usize = 40;

pub struct Table<const COLUMNS: usize> {
    /// The headings come first.
    rows: Vec<[String; COLUMNS]>,
    right_aligned: Range<usize>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        Self { rows: vec![headings.map(String::from)], right_aligned: 0..0 }
    }

    pub fn align_right(self, columns: Range<usize>) -> Self {
        Self { right_aligned: columns, ..self }
    }

    /// The cells are escaped here.
    pub fn row(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells.map(|cell| Escaped(&cell).to_string()));
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
        });
        for (number, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
                let right = self.right_aligned.contains(&column);
                line += &if right { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
            }
            let style = if number == 0 { STRONG } else { PLAIN };
            writeln!(out, "{style}{}{style:#}", line.trim_end())?;
        }
        Ok(())
    }
}
