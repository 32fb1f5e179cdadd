<!-- Delta's Spark connector, for the Spark in requirements.txt. Nothing is built. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.weir</groupId>
  <artifactId>spark-tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.2_2.13</artifactId>
      <version>4.4.1</version>
    </dependency>
  </dependencies>
</project>
