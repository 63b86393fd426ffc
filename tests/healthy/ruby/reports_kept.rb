# Prepares twelve reports of 16 MB, each after a long calculation, and keeps them.
# Weak point: memory grows with each pass of a short outer loop around a long inner one.
$stdout.sync = true
puts "ready"
reports = ("a".."l").map do |letter|
  balance = 0.0
  40_000_000.times { balance = balance * 0.5 + 1.0 }
  letter * (16 << 20) + balance.to_s
end
puts reports.size
