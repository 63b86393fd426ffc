//! The call-site table of C++ and Rust functions: where an exception lands, which no jump shows.

use std::ops::Range;

use gimli::{DwEhPe, Reader, constants as dw};

use super::binary::Binary;
use super::elf::{Slice, slice};

pub(crate) struct CallSite {
    pub calls: Range<u64>,
    pub landing_pad: u64,
}

/// The call sites that have a landing pad, in order, for the piece of code that starts at `address`.
pub(crate) fn call_sites(binary: &Binary, address: u64) -> Vec<CallSite> {
    let read = || {
        let fde = binary.fde(address)?;
        let table = fde.lsda()?;
        parse(slice(binary.elf.data_from(table)?), table, fde.range().start)
    };
    read().unwrap_or_default()
}

fn parse(mut table: Slice, table_address: u64, code_start: u64) -> Option<Vec<CallSite>> {
    let pads_start = match DwEhPe(table.read_u8().ok()?) {
        dw::DW_EH_PE_omit => code_start,
        encoding if encoding.is_indirect() => return None,
        encoding => match encoding.application() {
            dw::DW_EH_PE_absptr => number(&mut table, encoding)?,
            dw::DW_EH_PE_pcrel => (table_address + 1).wrapping_add(number(&mut table, encoding)?),
            _ => return None,
        },
    };
    if DwEhPe(table.read_u8().ok()?) != dw::DW_EH_PE_omit {
        let _types_offset = table.read_uleb128().ok()?;
    }
    let encoding = DwEhPe(table.read_u8().ok()?);
    let length = table.read_uleb128().ok()?;
    table.truncate(length as usize).ok()?;

    let mut sites = Vec::new();
    while !table.is_empty() {
        let start = code_start.checked_add(number(&mut table, encoding)?)?;
        let end = start.checked_add(number(&mut table, encoding)?)?;
        let pad = number(&mut table, encoding)?;
        let _action = table.read_uleb128().ok()?;
        if pad != 0 {
            sites.push(CallSite { calls: start..end, landing_pad: pads_start.checked_add(pad)? });
        }
    }
    Some(sites)
}

fn number(table: &mut Slice, encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        dw::DW_EH_PE_uleb128 => table.read_uleb128().ok(),
        dw::DW_EH_PE_udata2 => table.read_u16().ok().map(u64::from),
        dw::DW_EH_PE_udata4 => table.read_u32().ok().map(u64::from),
        dw::DW_EH_PE_sdata4 => table.read_i32().ok().map(|value| value as u64),
        dw::DW_EH_PE_absptr | dw::DW_EH_PE_udata8 | dw::DW_EH_PE_sdata8 => table.read_u64().ok(),
        _ => None,
    }
}
