# A worker sums an array until its parent sends SIGUSR1.
# Weak point: Ruby's handlers are all taken to be the runtime's, and the flag is a local variable.
$stdout.sync = true
worker = fork do
  is_told = false
  trap("USR1") { is_told = true }
  total = 0
  puts "ready"
  total += [1, 2, 3].sum until is_told
  puts total
end
sleep 30
Process.kill("USR1", worker)
exit Process.wait2(worker).last.success?
