//! The linker. Its result is the PTX files in one image, which the simulator links when that is loaded.

use gpucheck_abi::numbers::input::{FATBINARY, NVVM, PTX};
use gpucheck_sim::Source;

use super::image::{bad_ptx, machine_code};
use super::{Image, JitOptions};
use crate::error::{Code, Error, Result, check_choice, unsupported};
use crate::handle::{Handle, Kind, Object};
use crate::session::Session;

pub(crate) struct Link {
    options: JitOptions,
    sources: Vec<Source>,
    /// The program may use each result until the linker is destroyed.
    results: Vec<Image>,
}

impl Object for Link {
    const KIND: Kind = Kind::Link;
    const NOUN: &str = "linker";
}

impl Session {
    pub(crate) fn create_link(&mut self, options: JitOptions) -> Result<Handle<Link>> {
        self.current()?;
        Ok(self.objects.links.insert(Link { options, sources: Vec::new(), results: Vec::new() }))
    }

    pub(crate) fn add_to_link(&mut self, link: Handle<Link>, input: u32, image: Image) -> Result {
        check_choice("type of linker input", input, 0..=NVVM)?;
        let sources = match input {
            NVVM => Err(unsupported("linking NVVM IR", Some("compile it to PTX, without link-time optimisation"))),
            _ if image.path.as_ref().is_some_and(|path| path.ends_with("cudadevrt.a")) => Ok(Vec::new()),
            // What an earlier link gave is PTX here, though the program takes it for a cubin.
            _ if matches!(input, PTX | FATBINARY) || image.is_cubin() || image.bytes.first() == Some(&b'\n') => {
                image.sources(&self.model)
            }
            _ => Err(machine_code()),
        };
        let sources = sources.map(|all| all.into_iter().filter(|it| !is_device_runtime(it)).collect::<Vec<_>>());
        let checked = sources.and_then(|sources| sources.iter().try_for_each(check_syntax).map(|()| sources));
        let link = self.objects.links.get_mut(link)?;
        let sources = link.options.log(checked)?;
        link.sources.extend(sources);
        Ok(())
    }

    /// The address and the size of the linked image.
    pub(crate) fn complete_link(&mut self, link: Handle<Link>) -> Result<(u64, u64)> {
        let image = Image::linked(&self.objects.links.get(link)?.sources);
        let mut trial =
            self.load_into(Handle::NULL, &image, Handle::NULL).and_then(|module| self.discard_module(module));
        if let Err(Error::Misuse(misuse)) = &mut trial {
            misuse.code = Code::INVALID_SOURCE;
            misuse.help = "add exactly one definition of each function that the files call".into();
        }
        let link = self.objects.links.get_mut(link)?;
        link.options.log(trial)?;
        let place = (image.bytes.as_ptr().expose_provenance() as u64, image.bytes.len() as u64);
        link.results.push(image);
        Ok(place)
    }
}

/// The simulator stands in for `libcudadevrt`, whose own PTX is only for the newest GPU, and calls into the real driver.
fn is_device_runtime(source: &Source) -> bool {
    source.text.contains("cnpGetLastError")
}

fn check_syntax(source: &Source) -> Result {
    gpucheck_ptx::parse(&source.text, |_, _, _| Ok(())).map(drop).map_err(|error| bad_ptx(&error, Some(source)))
}
