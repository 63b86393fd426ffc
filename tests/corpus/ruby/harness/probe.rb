# The function that tools/probes.py calls.

PROBE_MUTANT, PROBE_FIRST, PROBE_LAST = %w[MUTANT FIRST LAST].map { |name| Integer(ENV.fetch("PROBE_#{name}")) }
$probes_seen = {}
$probe_steps = 0

#: (Integer) -> bool
def corpus_probe(number)
  $probe_steps += 1
  $probes_seen[number] ||= $stderr.write("probe #{number}\n") if $probe_steps > PROBE_FIRST
  exit!(77) if $probe_steps == PROBE_LAST
  number == PROBE_MUTANT
end
