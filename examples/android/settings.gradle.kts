pluginManagement {
    repositories {
        google()
        mavenCentral()
    }
}

dependencyResolutionManagement {
    repositories {
        google()
        mavenCentral()
        maven(rootDir.resolve("../../build/maven")) // `make aar` puts Lapilli there
    }
}

rootProject.name = "lapilli-sample"
include(":app")
