//! The POLICY flags.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::{Globals, flow_bounds};
use crate::model::{Flag, Policy, Setting};

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArguments {
    #[command(flatten)]
    settings: SettingFlags,
    /// A flow file, whose bounds stand in for `auto` ones until those are learned
    #[arg(long, value_name = "FILE")]
    flow: Option<PathBuf>,
}

impl PolicyArguments {
    pub fn into_policy(self, globals: &Globals) -> Result<Policy> {
        self.over(Policy::default(), globals)
    }

    /// With `defaults` for whatever was not given.
    pub fn over(self, mut defaults: Policy, globals: &Globals) -> Result<Policy> {
        for (name, texts) in &self.settings.0 {
            defaults.set(name, texts).map_err(anyhow::Error::msg)?;
        }
        let first_bounds = self.flow.map(|file| flow_bounds::first_bounds(&file, globals)).transpose()?;
        Ok(Policy { first_bounds: first_bounds.unwrap_or_default(), ..defaults })
    }
}

/// A flag for each of [`Policy::SETTINGS`] that has one. It holds the name and the values of each that was given.
struct SettingFlags(Vec<(&'static str, Vec<String>)>);

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Policy::SETTINGS.iter().filter_map(flag_of))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn flag_of(setting: &'static Setting) -> Option<Arg> {
    let check = |text: &str| Policy::default().set(setting.name, &[text.into()]).map(|()| text.to_owned());
    let flag = Arg::new(setting.name)
        .long(&*setting.name.replace('_', "-").leak())
        .help(setting.help)
        .value_parser(check);
    match setting.flag {
        Flag::Once(value) => Some(flag.value_name(value)),
        Flag::Repeated(value) => Some(flag.value_name(value).action(ArgAction::Append)),
        Flag::CommaSeparated(value) => {
            Some(flag.value_name(value).action(ArgAction::Append).value_delimiter(','))
        }
        Flag::Switch => Some(flag.num_args(0).default_missing_value("true")),
        Flag::None => None,
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Vec::new());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in Policy::SETTINGS.iter().filter(|setting| !matches!(setting.flag, Flag::None)) {
            if let Some(texts) = matches.get_many::<String>(setting.name) {
                self.0.push((setting.name, texts.cloned().collect()));
            }
        }
        Ok(())
    }
}
