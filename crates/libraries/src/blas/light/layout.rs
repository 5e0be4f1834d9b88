//! How cuBLASLt's matrices are stored: by columns or by rows, and in batches.

use super::descriptor::Attribute::*;
use super::descriptor::{Descriptor, Sort};
use crate::element::Element;
use crate::operand::Operand;
use crate::{Result, misuse, unsupported};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    name: &'static str,
    pub(super) element: Element,
    /// Rows and columns, once it is transposed.
    pub(super) sides: [u64; 2],
    /// Whether the elements of such a row are adjacent.
    pub(super) is_by_rows: bool,
    strides: [u64; 2],
    pub(super) count: u64,
}

impl Layout {
    pub(super) fn of(name: &'static str, handle: u64, is_transposed: bool) -> Result<Self> {
        let it = Descriptor::of(handle, Sort::Layout)?;
        let (order, mut sides) = (it.get(ORDER), [ROWS, COLS].map(|side| it.get(side)));
        let strides = [it.get(LD), it.get(STRIDED_BATCH_OFFSET)];
        if order > 1 || it.get(BATCH_MODE) != 0 || (strides[1] as i64) < 0 {
            return Err(unsupported("cuBLASLt on tiled matrices, on lists of pointers, or with a negative stride"));
        }
        let adjacent = sides[order as usize];
        if (strides[0] as i64) < adjacent as i64 {
            let cause =
                format!("`{name}` has a leading dimension of {}, and {adjacent} adjacent elements", strides[0] as i64);
            return Err(misuse(
                None,
                cause,
                "it is the distance between columns, or with `CUBLASLT_ORDER_ROW` between rows",
            ));
        }
        if is_transposed {
            sides.reverse();
        }
        let (element, count) = (Element::of(it.get(TYPE) as u32)?, it.get(BATCH_COUNT));
        Ok(Self { name, element, sides, is_by_rows: (order == 1) != is_transposed, strides, count })
    }

    /// A lone matrix serves the whole batch.
    pub(super) fn at(&self, address: u64, count: u64) -> Operand {
        let [rows, columns] = self.sides;
        let counts = if self.is_by_rows { [columns, rows, count] } else { [rows, columns, count] };
        let strides = [self.strides[0], if self.count > 1 { self.strides[1] } else { 0 }];
        Operand::new(self.name, self.element, address, counts, strides)
    }

    /// For each element of a packed batch, by columns, where it is in this one.
    pub(super) fn places(&self) -> impl Iterator<Item = usize> + use<> {
        let ([m, n], is_by_rows) = (self.sides.map(|side| side as usize), self.is_by_rows);
        (0..).map(move |index| if is_by_rows { index / (m * n) * m * n + index % m * n + index / m % n } else { index })
    }
}
