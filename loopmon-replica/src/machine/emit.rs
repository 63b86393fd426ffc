//! Writes the few instruction forms that translation adds. None of them changes the flags.

use iced_x86::{Instruction, Register};

use super::context::{CODE, CODE_BYTES};

/// A general-purpose register, by its encoding.
pub type Gpr = u8;
pub const RAX: Gpr = 0;
pub const RCX: Gpr = 1;
pub const RDX: Gpr = 2;
pub const RSP: Gpr = 4;

const GS_PREFIX: u8 = 0x65;
const MOV_STORE: u8 = 0x89;
const MOV_LOAD: u8 = 0x8b;
const LEA: u8 = 0x8d;

pub fn gpr(register: Register) -> Gpr {
    register.full_register().number() as Gpr
}

/// Appends to the code cache, of which there is one.
#[derive(Default)]
pub struct Emitter {
    length: usize,
}

impl Emitter {
    pub fn here(&self) -> u64 {
        (&raw const CODE) as u64 + self.length as u64
    }

    pub fn room(&self) -> usize {
        CODE_BYTES - self.length
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.overwrite(self.here(), bytes);
        self.length += bytes.len();
    }

    fn overwrite(&mut self, at: u64, bytes: &[u8]) {
        let offset = (at - (&raw const CODE) as u64) as usize;
        assert!(offset + bytes.len() <= CODE_BYTES);
        // SAFETY: it lies within the cache, which is not running and not borrowed.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), at as *mut u8, bytes.len()) };
    }

    /// A 32-bit distance to `target`, in an instruction that ends `after` bytes later.
    fn relative(&mut self, target: u64, after: u64) {
        self.bytes(&(target.wrapping_sub(self.here() + 4 + after) as u32).to_le_bytes());
    }

    /// Points the branch that ends at `end` to `target`.
    pub fn redirect(&mut self, end: u64, target: u64) {
        self.overwrite(end - 4, &(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    pub fn jump(&mut self, target: u64) {
        self.bytes(&[0xe9]);
        self.relative(target, 0);
    }

    pub fn jump_if_rcx_zero(&mut self, near_target: u64) {
        let distance =
            i8::try_from(near_target.wrapping_sub(self.here() + 2) as i64).expect("the target is near");
        self.bytes(&[0xe3, distance as u8]);
    }

    fn absolute(&mut self, opcode: u8, register: Gpr, address: u64) {
        self.bytes(&[0x48 | register >> 3 << 2, opcode, (register & 7) << 3 | 5]);
        self.relative(address, 0);
    }

    pub fn save(&mut self, address: u64, register: Gpr) {
        self.absolute(MOV_STORE, register, address);
    }

    pub fn restore(&mut self, register: Gpr, address: u64) {
        self.absolute(MOV_LOAD, register, address);
    }

    pub fn address_of(&mut self, register: Gpr, address: u64) {
        self.absolute(LEA, register, address);
    }

    pub fn save_number(&mut self, address: u64, value: u32) {
        self.bytes(&[0xc7, 0x05]);
        self.relative(address, 4);
        self.bytes(&value.to_le_bytes());
    }

    pub fn constant(&mut self, register: Gpr, value: u64) {
        self.bytes(&[0x48 | register >> 3, 0xb8 | register & 7]);
        self.bytes(&value.to_le_bytes());
    }

    /// `opcode register, [base + offset]`, with `wide` for 64 bits.
    pub fn based(&mut self, wide: bool, opcode: &[u8], register: u8, base: Gpr, offset: i8) {
        self.bytes(&[0x40 | u8::from(wide) << 3 | register >> 3 << 2 | base >> 3]);
        self.bytes(opcode);
        self.based_operand(register, base, offset);
    }

    fn based_operand(&mut self, register: u8, base: Gpr, offset: i8) {
        self.bytes(&[0x44 | (register & 7) << 3, 0x20 | base & 7, offset as u8]);
    }

    pub fn store(&mut self, base: Gpr, offset: i8, register: Gpr) {
        self.based(true, &[MOV_STORE], register, base, offset);
    }

    pub fn add(&mut self, register: Gpr, amount: i8) {
        self.based(true, &[LEA], register, register, amount);
    }

    /// The low 64 bits of a vector register, in an encoding that costs no change of vector mode.
    pub fn store_vector(&mut self, base: Gpr, offset: i8, vector: u8, is_legacy: bool) {
        let inverted = !(vector >> 3 << 7 | base >> 3 << 5);
        if vector >= 16 {
            self.bytes(&[0x62, inverted & 0xe0 | 0x01, 0xfd, 0x08, 0xd6]);
            // EVEX scales a short offset by the operand's size.
            self.based_operand(vector, base, offset / 8);
        } else if is_legacy {
            self.bytes(&[0x66]);
            self.based(false, &[0x0f, 0xd6], vector, base, offset);
        } else {
            self.bytes(&[0xc4, inverted & 0xe0 | 0x01, 0x79, 0xd6]);
            self.based_operand(vector, base, offset);
        }
    }

    /// The address of an instruction's memory operand, without its segment's base.
    pub fn operand_address(&mut self, register: Gpr, instruction: &Instruction) {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        if instruction.is_ip_rel_memory_operand() || (base, index) == (Register::None, Register::None) {
            return self.constant(register, instruction.memory_displacement64());
        }
        if base.is_gpr32() || index.is_gpr32() {
            self.bytes(&[0x67]);
        }
        // These numbers stand for no base and no index.
        let number = |register: Register, none| if register.is_gpr() { gpr(register) } else { none };
        let (base_number, index_number) = (number(base, 5), number(index, 4));
        let mode = if base.is_gpr() { 0x84 } else { 0x04 };
        let scale = instruction.memory_index_scale().trailing_zeros() as u8;
        self.bytes(&[
            0x48 | register >> 3 << 2 | index_number >> 3 << 1 | base_number >> 3,
            LEA,
            mode | (register & 7) << 3,
            scale << 6 | (index_number & 7) << 3 | base_number & 7,
        ]);
        self.bytes(&instruction.memory_displacement32().to_le_bytes());
    }

    /// Up to eight bytes of an instruction's memory operand, zero-extended.
    pub fn operand_value(&mut self, register: Gpr, instruction: &Instruction) {
        self.operand_address(register, instruction);
        if instruction.memory_segment() == Register::FS {
            self.bytes(&[GS_PREFIX]);
        }
        match instruction.memory_size().size() {
            1 => self.based(false, &[0x0f, 0xb6], register, register, 0),
            2 => self.based(false, &[0x0f, 0xb7], register, register, 0),
            size => self.based(size != 4, &[MOV_LOAD], register, register, 0),
        }
    }

    pub fn copy(&mut self, to: Gpr, from: Gpr) {
        self.based(true, &[LEA], to, from, 0);
    }

    pub fn push(&mut self, register: Gpr) {
        self.bytes(&[0x40 | register >> 3, 0x50 | register & 7]);
    }
}
