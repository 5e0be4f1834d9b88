//! GEMM on lists of pointers to matrices, in groups that each have a shape of their own.

use std::sync::{Arc, OnceLock};

use super::matrix::Types;
use super::{Blas, size};
use crate::driver::{bytes, compute, room_at, row};
use crate::overlap::Parts;
use crate::{Ptr, Result, misuse, unsupported};

/// The lists for A, B and C.
pub(super) type Lists = [Ptr<u64>; 3];

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub(super) operations: [u32; 2],
    pub(super) sizes: [i32; 3],
    pub(super) scalars: [Ptr<u8>; 2],
    pub(super) leading: [i32; 3],
    pub(super) count: i32,
}

/// The same, with an array on the host for each field.
pub(super) struct Groups {
    pub(super) operations: [Ptr<u32>; 2],
    pub(super) sizes: [Ptr<i32>; 3],
    pub(super) scalars: [Ptr<u8>; 2],
    pub(super) leading: [Ptr<i32>; 3],
    pub(super) counts: Ptr<i32>,
}

impl Blas {
    pub(super) fn batched_gemm(&self, types: Types, group: Group, lists: Lists) -> Result {
        self.gemm_each(types, &[group], lists, false)
    }

    /// cudarc leaves the lists in the host's memory, so those are taken too.
    pub(super) fn grouped_gemm(&self, types: Types, count: i32, all: &Groups, lists: Lists) -> Result {
        let group = |index: usize| {
            let ([a, b], [m, n, k], [lda, ldb, ldc]) = (
                all.operations.map(|it| it.at(index).get()),
                all.sizes.map(|it| it.at(index).get()),
                all.leading.map(|it| it.at(index).get()),
            );
            Ok(Group {
                operations: [a?, b?],
                sizes: [m?, n?, k?],
                scalars: all.scalars.map(|it| it.at(index * types.0[2].bytes())),
                leading: [lda?, ldb?, ldc?],
                count: all.counts.at(index).get()?,
            })
        };
        let groups = (0..size("group_count", count)? as usize).map(group).collect::<Result<Vec<_>>>()?;
        self.gemm_each(types, &groups, lists, true)
    }

    fn gemm_each(&self, types: Types, groups: &[Group], [a, b, c]: Lists, may_be_on_host: bool) -> Result {
        let total = groups.iter().map(|group| size("batchCount", group.count)).sum::<Result<u64>>()? as usize;
        let read = |name, list| self.pointers(name, list, total, may_be_on_host);
        let (a, b, c) = (read("Aarray", a)?, read("Barray", b)?, read("Carray", c)?);
        let (each, mut products) = (groups.iter().flat_map(|it| (0..it.count).map(move |_| it)), Vec::new());
        for (&Group { operations, sizes: [m, n, k], scalars, leading: [lda, ldb, ldc], .. }, ((a, b), c)) in
            each.zip(a.into_iter().zip(b).zip(c))
        {
            let matrices = [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)];
            products.push(self.prepare_gemm(types, operations, [m, n, k, 1], scalars, matrices)?);
        }
        let mut parts = Parts::default();
        for (index, product) in products.iter().enumerate() {
            product.iter().flat_map(|(_, operands)| operands).for_each(|operand| operand.add_to(&mut parts, index));
        }
        if let Some([writer, other]) = parts.clash() {
            let cause =
                format!("product {other} of the batch uses the output of product {writer}, which races on a GPU");
            return Err(misuse(
                None,
                cause,
                "give each its own matrix in `Carray`, and chain products in separate calls",
            ));
        }
        products.into_iter().flatten().try_for_each(|product| self.submit(product))
    }

    /// Reads a list in the stream's order, with no wait, which could hide a race. It is empty after a fault.
    fn pointers(&self, name: &'static str, list: Ptr<u64>, count: usize, may_be_on_host: bool) -> Result<Vec<u64>> {
        if count == 0 || (may_be_on_host && room_at(list.address()).is_none()) {
            return list.list(count);
        }
        let result = Arc::new(OnceLock::new());
        let shared = Arc::clone(&result);
        compute(self.stream, &[row(name, list.address(), 8, count, false)], move |buffers| {
            buffers[0].was_read = true;
            shared.get_or_init(|| {
                bytes(&mut buffers[0]).as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect()
            });
        })?;
        // The driver drops the work once it has run or faulted.
        let held = "a batch of matrices by pointers, in a graph or behind work that has to wait";
        Ok(Arc::into_inner(result).ok_or_else(|| unsupported(held))?.into_inner().unwrap_or_default())
    }
}
