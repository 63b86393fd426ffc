//! Gives a native loop's deciding values their names in the source.

use std::sync::Arc;

use loopmon_replica::{Operand, Test};
use loopmon_symbols::{Module, Register, Storage, Symbols, VariableName};

use super::Stack;
use super::arch::RED_ZONE;
use crate::model::{Finding, Names, TestNames};
use crate::process::Modules;

/// The report is hostile, and every value in it costs a look-up.
const MOST_VALUES: usize = 12;

/// `stack` is the thread's at any moment of the loop: the frames of its holder and above stand still.
pub struct VariableNamer<'a> {
    pub stack: &'a Stack,
    pub modules: &'a Modules,
    pub symbols: &'a Symbols,
}

impl VariableNamer<'_> {
    pub fn name(&self, finding: &Finding, names: &mut Names) {
        match finding {
            Finding::Cycle(shape) | Finding::Steady(shape) => {
                names.tests = shape.tests.iter().take(MOST_VALUES).map(|test| self.of_test(test)).collect();
                let inputs = shape.inputs.iter().take(MOST_VALUES).map(|input| input.address);
                let name = |address| self.of_static(address, shape.head).or_else(|| self.of_local(address));
                names.inputs = inputs.map(|address| Some(name(address)?.name)).collect();
            }
            Finding::Closing(closing) => names.tests = vec![self.of_test(&closing.test)],
            _ => {}
        }
    }

    fn of_test(&self, test: &Test) -> TestNames {
        let [variable, bound] = [test.variable, test.bound].map(|operand| self.of_operand(operand, test));
        TestNames {
            is_unsigned: variable.as_ref().is_some_and(|variable| variable.is_unsigned),
            variable: variable.map(|variable| variable.name),
            bound: bound.map(|bound| bound.name),
        }
    }

    fn of_operand(&self, operand: Operand, test: &Test) -> Option<VariableName> {
        let as_static = operand.address.and_then(|address| self.of_static(address, test.at));
        // A callee's variable would be taken for one of the function that the report names.
        if as_static.is_some() || !test.is_outermost {
            return as_static;
        }
        operand.address.and_then(|address| self.of_local(address)).or_else(|| {
            let (module, at) = self.modules.at(test.at)?;
            self.ask(module, Storage::Register { at, register: Register(operand.register?) })
        })
    }

    fn of_local(&self, address: u64) -> Option<VariableName> {
        let mut frames = self.stack.frames.iter().zip(self.stack.instructions());
        let (frame, instruction) = frames.find(|(frame, _)| frame.cfa.is_some_and(|cfa| address < cfa))?;
        if frame.guessed || address < frame.sp.saturating_sub(RED_ZONE) {
            return None;
        }
        let (module, at) = self.modules.at(instruction)?;
        self.ask(module, Storage::Stack { at, address, sp: frame.sp, cfa: frame.cfa? })
    }

    fn of_static(&self, address: u64, instruction: u64) -> Option<VariableName> {
        let maps = &self.modules.maps;
        // A file's zeroed data goes on in a mapping with no file, straight after the file's own.
        let mapping = maps.at(address)?;
        let mapping =
            if mapping.inode == 0 { maps.at(mapping.addresses.start.checked_sub(1)?)? } else { mapping };
        let is_files = |start| {
            maps.at(start).is_some_and(|code| (code.device, code.inode) == (mapping.device, mapping.inode))
        };
        let module = &self.modules.code.iter().find(|code| is_files(code.addresses.start))?.module;
        let at = self.modules.at(instruction).filter(|(own, _)| Arc::ptr_eq(own, module)).map(|(_, at)| at);
        self.ask(
            module,
            Storage::Static { at, distance: address.checked_sub(self.modules.load_address(module)?)? },
        )
    }

    fn ask(&self, module: &Module, storage: Storage) -> Option<VariableName> {
        self.symbols.name_variable(module, storage).ok()?
    }
}
