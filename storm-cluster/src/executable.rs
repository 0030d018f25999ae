//! The program that workers run.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use object::read::elf::FileHeader;
use object::{Endianness, FileKind, elf};

/// The executable cannot be shipped.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ExecutableError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "{} is {what}, but Storm's workers need a Linux executable; build this program for \
         their hosts (such as --target x86_64-unknown-linux-musl) and ship that file",
        path.display()
    )]
    NotForLinux { path: PathBuf, what: &'static str },
}

/// The bytes of the Linux executable at `path`, by default the running one.
pub(crate) fn read(path: Option<&Path>) -> Result<Vec<u8>, ExecutableError> {
    let path = match path {
        Some(path) => path.to_owned(),
        // This is the running program even after a build has replaced its file.
        None if cfg!(target_os = "linux") => "/proc/self/exe".into(),
        None => env::current_exe().map_err(|cause| {
            let path = "the running program".into();
            ExecutableError::Unreadable { path, cause }
        })?,
    };
    match fs::read(&path) {
        Ok(bytes) => match check(&bytes) {
            Ok(()) => Ok(bytes),
            Err(what) => Err(ExecutableError::NotForLinux { path, what }),
        },
        Err(cause) => Err(ExecutableError::Unreadable { path, cause }),
    }
}

/// Says what a file is instead of a Linux executable.
fn check(bytes: &[u8]) -> Result<(), &'static str> {
    use FileKind::*;
    match FileKind::parse(bytes) {
        Ok(Elf32) => check_elf::<elf::FileHeader32<Endianness>>(bytes),
        Ok(Elf64) => check_elf::<elf::FileHeader64<Endianness>>(bytes),
        Ok(MachO32 | MachO64 | MachOFat32 | MachOFat64) => Err("a macOS program (Mach-O)"),
        _ if bytes.starts_with(b"MZ") => Err("a Windows program (PE)"),
        _ if bytes.starts_with(b"#!") => Err("a script"),
        _ if bytes.is_empty() => Err("empty"),
        _ => Err("not a program"),
    }
}

fn check_elf<Header: FileHeader>(bytes: &[u8]) -> Result<(), &'static str> {
    let damaged = |_| "a damaged or truncated ELF file";
    let header = Header::parse(bytes).map_err(damaged)?;
    let endian = header.endian().map_err(damaged)?;
    // Linkers write the section table last, so a file that is cut short lacks it.
    header.section_headers(endian, bytes).map_err(damaged)?;
    match header.e_ident().os_abi {
        elf::ELFOSABI_NONE | elf::ELFOSABI_GNU => {}
        elf::ELFOSABI_FREEBSD => return Err("a FreeBSD program"),
        _ => return Err("a program for another Unix"),
    }
    let is_linked = matches!(header.e_type(endian), elf::ET_EXEC | elf::ET_DYN);
    match is_linked && header.e_entry(endian).into() != 0 {
        true => Ok(()),
        false => Err("a library or an object file"),
    }
}

#[cfg(all(test, target_os = "linux", target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn other_files_are_named() {
        let ours = read(None).unwrap();
        let patched = |at: usize, with: &[u8]| {
            let mut bytes = ours.clone();
            bytes[at..][..with.len()].copy_from_slice(with);
            bytes
        };
        for (bytes, expected) in [
            (patched(0, b"\xcf\xfa\xed\xfe"), "a macOS program (Mach-O)"),
            (patched(0, b"MZ"), "a Windows program (PE)"),
            (patched(7, &[9]), "a FreeBSD program"),
            (patched(24, &[0; 8]), "a library or an object file"),
            (ours[..9000].to_vec(), "a damaged or truncated ELF file"),
            (b"#!/bin/sh\n".to_vec(), "a script"),
            (b"[package]".to_vec(), "not a program"),
            (Vec::new(), "empty"),
        ] {
            assert_eq!(check(&bytes), Err(expected));
        }
    }
}
