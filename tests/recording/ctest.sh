need ctest cmake cmake
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.19)
project(shop NONE)
enable_testing()
add_test(NAME good.adds COMMAND true)
add_test(NAME good.joins COMMAND true)
add_test(NAME cart.sum COMMAND sh -c "echo 'expected 4, got 3'; exit 1")
add_test(NAME "cart.price (a - b)" COMMAND sh -c "echo no pears; kill -SEGV $$")
add_test(NAME cart.later COMMAND sh -c "exit 77")
add_test(NAME cart.off COMMAND true)
add_test(NAME odd.waits COMMAND sleep 5)
add_test(NAME odd.unbuilt COMMAND absent)
add_test(NAME quotes.unittest COMMAND sh -c "python3 -m unittest discover -s ..")
add_test(NAME quotes.ctest COMMAND ctest --test-dir ../inner -R "good|sum")
set_tests_properties(cart.later PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(cart.off PROPERTIES DISABLED ON)
set_tests_properties(odd.waits PROPERTIES TIMEOUT 0.2)
set_tests_properties(cart.sum good.adds PROPERTIES LABELS "money")
END
cat >test_cart.py <<'END'
import unittest
class Cart(unittest.TestCase):
    def test_sum(self): self.assertEqual(1 + 2, 4)
    def test_empty(self): pass
END
cmake -B inner >/dev/null
cmake -B build >/dev/null
cd build || exit

version 'ctest --version'
record passing 'ctest -R good'
record default 'ctest -R "good|cart"'
record output 'ctest -R "good|cart" --output-on-failure'
record parallel 'ctest -R "good|cart" --output-on-failure -j2'
record verbose 'ctest -R "good|cart" -V'
record repeated 'ctest -R "good|cart" --repeat until-pass:2'
record odd 'ctest -R odd --output-on-failure'
record nested 'ctest -R quotes --output-on-failure'
record nested-verbose 'ctest -R quotes -V'
record stopped 'ctest -R "good|cart" --stop-on-failure'
record skipped 'ctest -R "later|off"'
record disabled 'ctest -R off'
record none 'ctest -R absent'
record quiet 'ctest -Q -R "good|cart"'
