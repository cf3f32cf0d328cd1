need java default-jdk-headless openjdk
conda_install --no-deps gradle
mkdir -p cart/src/test/java/shop till/src/test/java/shop
cat >cart/src/test/java/shop/CartTest.java <<'END'
package shop;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.*;
import org.junit.jupiter.params.provider.*;
class CartTest {
    @Test void sum() { Assertions.assertEquals(4, 1 + 2); }
    @Test void price() { throw new IllegalStateException("no pears"); }
    @Test void empty() {}
    @Test @Disabled void later() {}
    @ParameterizedTest @ValueSource(ints = {1, 2}) void odd(int n) { Assertions.assertEquals(1, n); }
}
END
cat >till/src/test/java/shop/GoodTest.java <<'END'
package shop;
import org.junit.jupiter.api.*;
class GoodTest {
    @Test void adds() {}
    @Test void joins() {}
}
END
echo "include 'cart', 'till'" >settings.gradle
cat >build.gradle <<'END'
subprojects {
    apply plugin: 'java'
    repositories { mavenLocal(); mavenCentral() }
    dependencies {
        testImplementation 'org.junit.jupiter:junit-jupiter:5.11.4'
        testRuntimeOnly 'org.junit.platform:junit-platform-launcher:1.11.4'
    }
    test {
        useJUnitPlatform()
        outputs.upToDateWhen { false }
        if (providers.gradleProperty('events').present) testLogging.events 'passed', 'failed', 'skipped'
    }
}
END

export GRADLE_USER_HOME="$installed/home"
version 'gradle --version | grep ^Gradle'
record default 'gradle --no-daemon test'
record events 'gradle --no-daemon test --continue -Pevents'
record events-passing 'gradle --no-daemon :till:test -Pevents'
record quiet 'gradle --no-daemon -q test'
record passing 'gradle --no-daemon :till:test'
cat >till/src/test/java/shop/HookTest.java <<'END'
package shop;
import org.junit.jupiter.api.*;
class HookTest {
    @BeforeAll static void connect() { throw new IllegalStateException("no database"); }
    @Test void one() {}
    @Test void two() {}
}
END
echo 'class Broken { int lost = absent; }' >cart/src/test/java/shop/Broken.java
record hook-and-unbuildable 'gradle --no-daemon test --continue'
