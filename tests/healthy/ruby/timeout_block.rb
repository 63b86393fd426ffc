# Counts string substitutions inside Timeout.timeout.
# Weak point: the loop tests nothing, and another thread raises the exception that ends it.
require "timeout"

$stdout.sync = true
rounds = 0
begin
  Timeout.timeout(30) do
    puts "ready"
    loop do
      "hello world".tr("lo", "01")
      rounds += 1
    end
  end
rescue Timeout::Error
  puts rounds
end
