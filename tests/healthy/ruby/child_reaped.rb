# Rotates a list of hosts until the handler of SIGCHLD has reaped a job.
# Weak point: the process has no second thread, and the interpreter handles that signal anyway.
$stdout.sync = true
status = nil
trap("CHLD") { status = Process.wait2.last }
spawn("sleep", "30")
hosts = %w[alpha beta gamma]
puts "ready"
hosts.rotate! while status.nil?
exit status.success?
