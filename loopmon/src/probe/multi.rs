//! Multi-uprobe links, which aya lacks.
//!
//! Detaching an ordinary uprobe waits for grace periods while it holds a lock that every attach needs
//! too, so those of one exited worker would hold up the next for seconds. One of these links holds all
//! of a file's probes, and takes no such lock.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::Ebpf;
use aya::maps::Map;
use aya_obj::Object;
use aya_obj::generated::bpf_attach_type::BPF_TRACE_UPROBE_MULTI;
use aya_obj::generated::bpf_cmd;
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;

use super::syscall::bpf;
use crate::model::Pid;

/// A second copy of each uprobe program: the kernel wants to know at load how one will be attached.
pub struct MultiPrograms(HashMap<&'static str, OwnedFd>);

impl MultiPrograms {
    /// `None` on a kernel whose multi-uprobes are missing (before 6.6) or miss threads (before 6.10).
    /// The programs share the maps of `loaded`.
    pub fn load(object: &[u8], loaded: &Ebpf, names: &[&'static str]) -> Option<Self> {
        let mut object = Object::parse(object).ok()?;
        let definitions = std::mem::take(&mut object.maps);
        let maps = definitions.iter().filter_map(|(name, definition)| match loaded.map(name)? {
            Map::Array(map) | Map::HashMap(map) | Map::PerCpuArray(map) | Map::RingBuf(map) => {
                Some((name.as_str(), map.fd().as_fd().as_raw_fd(), definition))
            }
            _ => None,
        });
        let sections = object.functions.keys().map(|&(section, _)| section).collect();
        object.relocate_maps(maps, &sections).ok()?;
        object.relocate_calls(&sections).ok()?;

        let load = |&name: &&'static str| {
            let code = &object.functions.get(&object.programs.get(name)?.function_key())?.instructions;
            let program = bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
                // SAFETY: every member of the union is integers, and it starts zeroed.
                let load = unsafe { &mut attributes.__bindgen_anon_3 };
                load.prog_type = BPF_PROG_TYPE_KPROBE as u32;
                load.expected_attach_type = BPF_TRACE_UPROBE_MULTI as u32;
                (load.insns, load.insn_cnt) = (code.as_ptr() as u64, code.len() as u32);
                load.license = object.license.as_ptr() as u64;
            });
            Some((name, program.ok()?))
        };
        let programs = Self(names.iter().map(load).collect::<Option<_>>()?);

        // The fix for threads also made a negative pid an error, which is how libbpf detects it.
        let error = |pid| programs.link(names[0], c"/", Pid(pid), &[0], &[0]).err()?.raw_os_error();
        (error(0) == Some(libc::EBADF) && error(-1) == Some(libc::EINVAL)).then_some(programs)
    }

    /// The probes last until the descriptor is closed.
    pub fn attach(&self, name: &str, path: &str, pid: Pid, points: &[(u64, u64)]) -> io::Result<OwnedFd> {
        let (offsets, cookies): (Vec<u64>, Vec<u64>) = points.iter().copied().unzip();
        self.link(name, &CString::new(path)?, pid, &offsets, &cookies)
    }

    fn link(
        &self,
        name: &str,
        path: &CStr,
        pid: Pid,
        offsets: &[u64],
        cookies: &[u64],
    ) -> io::Result<OwnedFd> {
        bpf(bpf_cmd::BPF_LINK_CREATE, |attributes| {
            // SAFETY: as above.
            let link = unsafe { &mut attributes.link_create };
            link.__bindgen_anon_1.prog_fd = self.0[name].as_raw_fd().cast_unsigned();
            link.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
            // SAFETY: as above.
            let probes = unsafe { &mut link.__bindgen_anon_3.uprobe_multi };
            (probes.path, probes.pid) = (path.as_ptr() as u64, pid.0.cast_unsigned());
            (probes.offsets, probes.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
            probes.cnt = offsets.len() as u32;
        })
    }
}
