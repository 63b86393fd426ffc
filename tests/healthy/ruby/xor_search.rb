# Searches for a four-byte code, comparing by exclusive or so that timing reveals nothing.
# Weak point: the candidate comes from an endless range, and the comparison is arithmetic.
$stdout.sync = true
code = [2, 98, 90, 0]
puts "ready"
found = (0..).find do |candidate|
  difference = 0
  code.each_with_index { |byte, index| difference |= byte ^ ((candidate >> (24 - 8 * index)) & 255) }
  difference.zero?
end
puts found
