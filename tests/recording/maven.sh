need mvn maven maven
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
cat >pom.xml <<'END'
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
  <packaging>pom</packaging>
  <modules><module>cart</module><module>till</module></modules>
  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <trimStackTrace>true</trimStackTrace>
  </properties>
  <dependencies><dependency>
    <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.11.4</version>
  </dependency></dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
    <plugin>
      <artifactId>maven-surefire-plugin</artifactId><version>3.5.4</version>
      <dependencies><dependency>
        <groupId>org.codehaus.plexus</groupId><artifactId>plexus-utils</artifactId><version>3.6.0</version>
      </dependency></dependencies>
    </plugin>
  </plugins></build>
</project>
END
for module in cart till; do
    cat >$module/pom.xml <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version></parent>
  <artifactId>$module</artifactId>
</project>
END
done

export MAVEN_OPTS=-XX:TieredStopAtLevel=1
version 'mvn -B --version | head -1'
record passing 'mvn -ntp test -pl till'
record default 'mvn -ntp test'
record at-end 'mvn -B -ntp test -fae'
record quiet 'mvn -B -q test'
record quiet-passing 'mvn -B -q test -pl till'
cat >cart/src/test/java/shop/FlakyTest.java <<'END'
package shop;
import org.junit.jupiter.api.*;
class FlakyTest {
    static int tries;
    @Test void flaky() { Assertions.assertEquals(2, ++tries); }
}
END
record reruns 'mvn -B -ntp test -fae -Dsurefire.rerunFailingTestsCount=1'
rm cart/src/test/java/shop/FlakyTest.java
cat >till/src/test/java/shop/HookTest.java <<'END'
package shop;
import org.junit.jupiter.api.*;
class HookTest {
    @BeforeAll static void connect() { throw new IllegalStateException("no database"); }
    @Test void one() {}
    @Test void two() {}
}
END
record hook 'mvn -B -ntp test -pl till'
echo 'class Broken { int lost = absent; }' >till/src/test/java/shop/Broken.java
record unbuildable 'mvn -B -ntp test -fae'
