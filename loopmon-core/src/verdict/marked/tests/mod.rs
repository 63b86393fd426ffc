mod examples;
mod properties;
mod simulator;
