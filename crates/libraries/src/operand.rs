//! What a call computes on, and running it as plain functions over `f64`.

use crate::driver::*;
use crate::{Ptr, Result, misuse};
use gpucheck_abi::interface::{self, Buffer, Str};
use gpucheck_abi::numbers::pointer::HOST_POINTER;

use crate::element::Element;
use crate::overlap::Parts;

#[derive(Clone, Copy)]
pub(crate) struct Operand {
    name: &'static str,
    element: Element,
    home: Home,
    is_written: bool,
    /// As for a vector with a negative step.
    is_reversed: bool,
}

#[derive(Clone, Copy)]
enum Home {
    Device {
        address: u64,
        counts: [u64; 3],
        strides: [u64; 2],
    },
    /// A scalar that was read from the host during the call.
    Given(f64),
    /// Results for the host, which the call waits for.
    Host {
        to: Ptr<u8>,
        count: usize,
        /// How many of their bytes fit there.
        room: usize,
    },
}

impl Operand {
    /// It has no elements.
    pub(crate) const ABSENT: Self = Self::new("", Element::I8, 0, [0; 3], [0; 2]);

    /// `counts` and `strides` are in elements, innermost first.
    pub(crate) const fn new(
        name: &'static str,
        element: Element,
        address: u64,
        counts: [u64; 3],
        strides: [u64; 2],
    ) -> Self {
        Self { name, element, home: Home::Device { address, counts, strides }, is_written: false, is_reversed: false }
    }

    pub(crate) fn vector(name: &'static str, element: Element, address: u64, count: u64, step: i32) -> Self {
        let forwards = Self::new(name, element, address, [1, count, 1], [step.unsigned_abs().into(), 0]);
        Self { is_reversed: step < 0, ..forwards }
    }

    pub(crate) fn given(name: &'static str, element: Element, from: Ptr<u8>) -> Result<Self> {
        check_on_host(name, from)?;
        let bytes = from.list(element.bytes())?;
        Ok(Self { home: Home::Given(element.decode(&bytes)), ..Self::vector(name, element, 0, 1, 1) })
    }

    pub(crate) fn constant(value: f64) -> Self {
        Self { home: Home::Given(value), ..Self::ABSENT }
    }

    pub(crate) fn is_zero(&self) -> bool {
        matches!(self.home, Home::Given(0.0))
    }

    pub(crate) fn for_host(name: &'static str, element: Element, to: Ptr<u8>, count: usize) -> Result<Self> {
        check_on_host(name, to)?;
        Ok(Self { home: Home::Host { to, count, room: 0 }, ..Self::vector(name, element, 0, 1, 1).written() })
    }

    pub(crate) fn written(self) -> Self {
        Self { is_written: true, ..self }
    }

    pub(crate) fn add_to(&self, parts: &mut Parts, part: usize) {
        const FEW_RUNS: u64 = 1 << 12;
        let Home::Device { address, counts: [run, rows, layers], strides } = self.home else { return };
        let (run, rows) = if run == strides[0] { (run.saturating_mul(rows), rows.min(1)) } else { (run, rows) };
        let at = |element: u64| address.saturating_add(element.saturating_mul(self.element.bytes() as u64));
        let bytes_of = |index: u64| {
            let start =
                (index % rows).saturating_mul(strides[0]).saturating_add((index / rows).saturating_mul(strides[1]));
            at(start)..at(start.saturating_add(run))
        };
        // Counts that leave the buffer may be of any size, and are a finding once the work runs.
        let runs = rows.saturating_mul(layers);
        let is_sane = runs <= FEW_RUNS || room_at(address) >= Some(bytes_of(runs - 1).end - address);
        (0..if is_sane { runs } else { FEW_RUNS }).for_each(|index| parts.add(part, bytes_of(index), self.is_written));
    }

    fn on_device(&self) -> Option<interface::Operand> {
        let Home::Device { address, counts, strides } = self.home else { return None };
        let (name, element_bytes) = (Str::new(self.name), self.element.bytes() as u64);
        Some(interface::Operand { name, address, element_bytes, counts, strides, is_written: self.is_written })
    }
}

fn check_on_host(name: &str, pointer: Ptr<u8>) -> Result {
    let is_allocated = room_at(pointer.address()).is_some();
    if pointer.is_null() || is_allocated && cuPointerGetAttribute(&mut 0_u64, HOST_POINTER, pointer.address()).is_err()
    {
        let help = "pass a host address, or in cuBLAS set `CUBLAS_POINTER_MODE_DEVICE`";
        return Err(misuse(None, format!("`{name}` must point to host memory"), help));
    }
    Ok(())
}

/// An operand's elements, packed. It notes whether what they were matters, since only then must they have been written.
pub(crate) struct Values {
    numbers: Vec<f64>,
    was_read: bool,
}

impl Values {
    pub(crate) fn read(&mut self) -> &mut [f64] {
        self.was_read = true;
        &mut self.numbers
    }

    pub(crate) fn overwrite(&mut self) -> &mut [f64] {
        &mut self.numbers
    }

    pub(crate) fn scalar(&mut self) -> f64 {
        self.read()[0]
    }
}

pub(crate) fn run<const N: usize>(
    stream: u64,
    mut operands: [Operand; N],
    function: impl Fn(&mut [Values; N]) + Send + Sync + 'static,
) -> Result {
    let on_device: Vec<_> = operands.iter().filter_map(Operand::on_device).collect();
    for Operand { element, home, .. } in &mut operands {
        if let Home::Host { to, count, room } = home {
            *room =
                gpucheck_layer_room(to.address(), count.saturating_mul(element.bytes()) as u64, on_device.is_empty())
                    as usize;
        }
    }
    let work = move |buffers: &mut [Buffer]| {
        let mut buffers = buffers.iter_mut();
        let mut buffers = operands.map(|operand| operand.on_device().and_then(|_| buffers.next()));
        let mut values = std::array::from_fn(|index| load(&operands[index], buffers[index].as_deref_mut()));
        function(&mut values);
        for ((operand, buffer), values) in operands.iter().zip(buffers).zip(values) {
            store(operand, buffer, values);
        }
    };
    // A generator for the host uses no stream, and a wait here would order work that a GPU leaves unordered.
    if on_device.is_empty() {
        work(&mut []);
        return Ok(());
    }
    compute(stream, &on_device, work)?;
    let host_waits = operands.iter().any(|operand| matches!(operand.home, Home::Host { .. }));
    if host_waits { cuStreamSynchronize(stream) } else { Ok(()) }
}

fn load(&Operand { element, home, is_reversed, .. }: &Operand, buffer: Option<&mut Buffer>) -> Values {
    let mut numbers = match home {
        Home::Given(value) => vec![value],
        Home::Host { count, .. } => vec![0.0; count],
        Home::Device { .. } => {
            buffer.map_or(&mut [][..], bytes).chunks_exact(element.bytes()).map(|it| element.decode(it)).collect()
        }
    };
    if is_reversed {
        numbers.reverse();
    }
    Values { numbers, was_read: false }
}

fn store(operand: &Operand, buffer: Option<&mut Buffer>, Values { mut numbers, was_read }: Values) {
    let Operand { element, home, is_written, is_reversed, .. } = *operand;
    if is_reversed {
        numbers.reverse();
    }
    let encode = |bytes: &mut [u8]| {
        bytes.chunks_exact_mut(element.bytes()).zip(&numbers).for_each(|(bytes, &value)| element.encode(value, bytes));
    };
    if let Some(buffer) = buffer {
        buffer.was_read = was_read;
        if is_written {
            encode(bytes(buffer));
        }
    } else if let Home::Host { to, count, room } = home {
        let mut bytes = vec![0; count * element.bytes()];
        encode(&mut bytes);
        bytes
            .into_iter()
            .take(room)
            .enumerate()
            .for_each(|(index, byte)| to.at(index).set(byte).expect("it is not null"));
    }
}
